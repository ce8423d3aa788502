//! What is deleted, and what is parked because nobody came back.

use tokio::time::{advance, sleep};

use crate::rig::*;

const MOMENT: Duration = Duration::from_millis(10);

on_both_stores!(
    only_finished_and_not_done_records_are_reaped,
    what_nobody_came_back_for_is_parked_with_one_alert,
    a_retry_past_the_window_parks_instead_of_running,
);

async fn only_finished_and_not_done_records_are_reaped(site: Site) {
    let node = site.node_with(|it| it.reaper_interval(MOMENT));
    let (app, resumable) =
        (node.app(Policy::plain().retention(MOMENT)), node.app(Policy::resumable().retention(MOMENT)));
    let _held = app.hold(post("running")).await;
    app.send(post("parked").panicking()).await;
    resumable.send(post("pending").answered(status(500))).await;
    node.app(Policy::plain()).send(post("retained")).await;
    app.send(post("finished")).await;
    app.send(post("unknown").answered(status(500))).await;
    app.send(post("not-done").answered((Mark::NotDone, status(503)))).await;
    for key in ["finished", "unknown", "not-done"] {
        until("a record to be reaped", async || node.find(key).await.is_none()).await;
    }
    for key in ["running", "parked", "pending"] {
        assert_eq!(node.state(key).await.map(State::as_str), Some(key));
    }
    assert_eq!(node.state("retained").await, Some(State::Finished));
    app.send(post("finished").header("idempotency-age", "1")).await.is("412 key-expired");
    app.send(post("finished").body("the key is free")).await.is("201 final");
}

async fn what_nobody_came_back_for_is_parked_with_one_alert(site: Site) {
    let dead = site.stalled_node();
    let _plain = dead.app(Policy::plain()).hold(post("plain")).await;
    let _resumable = dead.app(Policy::resumable()).hold(post("resumable")).await;
    site.app(Policy::resumable().retry_window(MOMENT)).send(post("spent").answered(status(500))).await;

    let reapers = [(); 3].map(|()| site.node_with(|it| it.reaper_interval(MOMENT)));
    for (key, state) in [("plain", State::Parked), ("spent", State::Parked), ("resumable", State::Pending)] {
        dead.reaches(key, state).await;
    }
    let mut alerts = Vec::new();
    for node in reapers {
        // A pass that has begun ends before the next one lists anything.
        let scans = node.link.calls(Op::Scan);
        until("the reaper's next pass", async || node.link.calls(Op::Scan) > scans + 3).await;
        alerts.extend(node.last_alerts().await);
    }
    alerts.sort_by_key(ToString::to_string);
    assert_eq!(alerts, [ParkCause::LeaseLapsed, ParkCause::WindowSpent].map(AlertKind::Parked));
}

async fn a_retry_past_the_window_parks_instead_of_running(site: Site) {
    let node = site.node_with(|it| it.without_reaper());
    let app = node.app(Policy::resumable().retry_window(MOMENT));
    app.send(post("k").answered(status(500))).await.is("500 pending");
    node.overdue("k").await;
    app.send(post("k")).await.is("500 outcome-unknown unknown");
    assert_eq!((app.runs(), node.last_alerts().await), (1, vec![AlertKind::Parked(ParkCause::WindowSpent)]));
}

#[tokio::test(start_paused = true)]
async fn by_default_the_window_is_23_hours_from_the_first_attempt_and_the_retention_72() {
    let node = Site::memory().node();
    let (app, minute) = (node.app(Policy::resumable()), 60 * SECOND);
    let skip = async |time| {
        advance(time).await;
        sleep(6 * SECOND).await;
    };
    app.send(post("finished")).await;
    app.send(post("failing").answered(status(500))).await;
    skip(23 * HOUR - minute).await;
    app.send(post("failing").answered(status(500))).await.is("500 pending");
    skip(minute).await;
    assert_eq!(node.state("failing").await, Some(State::Parked));
    skip(49 * HOUR - minute).await;
    app.send(post("finished")).await.is("201 final replayed");
    skip(minute).await;
    assert_eq!((node.state("finished").await, node.state("failing").await), (None, Some(State::Parked)));
}

#[tokio::test(start_paused = true)]
async fn the_reaper_outlives_an_outage_and_clears_a_backlog_in_one_pass() {
    let store = onceward_server::MemoryStore::new();
    let node = Site::on(store.clone()).node();
    let app = node.app(Policy::plain().retention(SECOND));
    for key in 0..2500 {
        app.send(post(key.to_string())).await;
    }
    for fault in [Fault::Hang, Fault::Refuse] {
        node.link.fail(Op::Scan, fault);
        sleep(60 * SECOND).await;
    }
    assert_ne!(store.used(), 0);
    node.link.heal();
    sleep(6 * SECOND).await;
    assert_eq!(store.used(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_reaper_can_be_left_to_another_process() {
    let node = Site::memory().node_with(|it| it.without_reaper());
    node.app(Policy::plain().retention(SECOND)).send(post("k")).await;
    sleep(60 * SECOND).await;
    assert_eq!(node.state("k").await, Some(State::Finished));
}
