//! A duplicate that waits for the first request's result.

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::rig::*;

on_both_stores!(duplicates_wait_for_the_result, duplicates_wait_through_a_release_and_one_of_them_runs);

/// Holds one request, and gives the answers of eight duplicates that waited while it ended with `response`.
async fn wait_behind(site: Site, response: impl axum::response::IntoResponse) -> (Vec<String>, usize) {
    let node = site.node();
    let app = node.app(Policy::plain().wait_for_result(HOUR));
    let held = app.hold(post("k")).await;
    app.send(post("k").body("other")).await.is("422 key-reused");
    let duplicates = [(); 8].map(|()| app.spawn(post("k")));
    until("the duplicates to ask again", async || node.link.calls(Op::Claim) > 8 * 5).await;
    // Lets all of them see the record as the first request leaves it, before any can change it.
    node.link.fail(Op::Claim, Fault::Hang);
    until("the duplicates to stand still", async || node.link.hangs() == 8).await;
    let is_released = held.answer(response).await.header("idempotency-outcome") == Some("not-done");
    node.link.fail(Op::Write, Fault::Hang);
    node.link.heal_only(Op::Claim);
    until("the duplicates to race", async || !is_released || node.link.hangs() == 16).await;
    node.link.heal();
    let mut gists: Vec<_> = join_all(duplicates).await.into_iter().map(|it| it.unwrap().gist()).collect();
    gists.sort();
    (gists, app.runs())
}

async fn duplicates_wait_for_the_result(site: Site) {
    assert_eq!(wait_behind(site, "paid").await, (vec!["200 final replayed".into(); 8], 1));
}

async fn duplicates_wait_through_a_release_and_one_of_them_runs(site: Site) {
    let (gists, runs) = wait_behind(site, (Mark::NotDone, status(503))).await;
    assert_eq!((&*gists[0], runs), ("201 final", 2));
    assert_eq!(gists[1..], ["201 final replayed"; 7]);
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_bounded() {
    let app = Site::memory().app(Policy::plain().wait_for_result(3 * SECOND));
    let (_held, began) = (app.hold(post("k")).await, tokio::time::Instant::now());
    app.send(post("k")).await.is("409 in-progress");
    assert_eq!(began.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_whose_caller_has_left_stops_waiting_and_starts_nothing() {
    let node = Site::memory().node();
    let app = node.app(Policy::plain().wait_for_result(HOUR));
    let held = app.hold(post("k")).await;
    assert!(waits(SECOND, app.send(post("k"))).await);
    held.answer((Mark::NotDone, status(503))).await.is("503 not-done");
    sleep(10 * SECOND).await;
    assert_eq!((app.runs(), node.state("k").await), (1, Some(State::NotDone)));
}
