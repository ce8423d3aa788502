//! A store that is down, slow or loses its answers, at each moment of a request.

use bytes::Bytes;
use onceward_examples::proxy::Proxy;
use onceward_harness::Postgres;
use onceward_server::store::{Namespace, Update};
use sqlx::PgPool;
use tokio::time::{Instant, sleep};

use crate::rig::*;

on_both_stores!(
    a_claim_whose_reply_is_lost_is_released,
    a_claim_that_commits_late_is_released,
    a_takeover_whose_reply_is_lost_is_released_to_where_it_was,
    a_result_whose_reply_is_lost_counts_as_written,
    a_record_that_cannot_be_read_is_not_run_again,
);

#[tokio::test(start_paused = true)]
async fn without_a_store_no_handler_runs_and_the_answer_takes_at_most_5_seconds() {
    for (op, fault, seconds) in [
        (Op::Claim, Fault::Refuse, 0),
        (Op::Claim, Fault::Hang, 5),
        (Op::Read, Fault::Refuse, 0),
        (Op::Read, Fault::Hang, 5),
    ] {
        let node = Site::memory().node();
        let (app, began) = (node.app(Policy::plain()), Instant::now());
        node.link.fail(op, fault);
        let age = if op == Op::Read { "999999" } else { "0" };
        app.send(post("k").header("idempotency-age", age)).await.is("503 store-unavailable");
        assert_eq!((began.elapsed().as_secs(), app.runs()), (seconds, 0));
        node.alert(AlertKind::StoreUnavailable).await;
        node.link.heal();
        app.send(post("k")).await.is("201 final");
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_waits_until_its_record_is_settled_or_released() {
    for (mark, state) in
        [(Mark::Final, State::Finished), (Mark::NotDone, State::NotDone), (Mark::Unknown, State::Parked)]
    {
        for fault in [Fault::Hang, Fault::Refuse] {
            let node = Site::memory().node();
            node.link.fail(Op::Write, fault);
            let mut caller = node.app(Policy::plain()).spawn(post("k").answered((mark, status(402))));
            assert!(waits(3 * SECOND, &mut caller).await);
            node.link.heal();
            caller.await.unwrap().is(&format!("402 {}", state.outcome()));
            assert_eq!(node.state("k").await, Some(state));
            assert!(!node.last_alerts().await.contains(&AlertKind::WriteDelayed));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_5_seconds_the_caller_gets_its_response_and_the_write_is_retried() {
    for fault in [Fault::Hang, Fault::Refuse] {
        let node = Site::memory().node();
        let (app, began) = (node.app(Policy::plain()), Instant::now());
        node.link.fail(Op::Write, fault);
        app.send(post("k")).await.is("201 final");
        assert_eq!(began.elapsed().as_secs(), 5);
        assert!(waits(120 * SECOND, node.idempotency.drain()).await);
        assert_eq!(node.state("k").await, Some(State::Running));
        node.link.heal();
        assert!(node.last_alerts().await.contains(&AlertKind::WriteDelayed));
        assert_eq!(node.find("k").await.unwrap().response.unwrap().body(), "charge 1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_never_written_parks() {
    let site = Site::memory();
    let (node, other) = (site.node(), site.node());
    node.link.fail(Op::Write, Fault::Refuse);
    node.app(Policy::plain()).send(post("k")).await.is("201 final");
    sleep(700 * SECOND).await;
    other.app(Policy::plain()).send(post("k")).await.is("500 outcome-unknown unknown");
    assert_eq!(other.last_alerts().await, [AlertKind::Parked(ParkCause::LeaseLapsed)]);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_is_not_written_promises_nothing_where_a_takeover_may_follow() {
    let node = Site::memory().node();
    node.link.fail(Op::Write, Fault::Refuse);
    let closed = |key| post(key).answered((Mark::NotDone, status(503)));
    node.app(Policy::resumable()).send(closed("resumable")).await.is("503 pending");
    node.app(Policy::plain()).send(closed("plain")).await.is("503 not-done");
}

async fn a_claim_whose_reply_is_lost_is_released(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    node.link.fail(Op::Claim, Fault::LoseReply);
    node.link.fail(Op::Write, Fault::Refuse);
    app.send(post("k")).await.is("503 store-unavailable");
    until("a release to fail", async || node.link.calls(Op::Write) > 0).await;
    node.link.heal();
    node.reaches("k", State::NotDone).await;
    app.send(post("k")).await.is("201 final").says("charge 1");
    assert_eq!(node.last_alerts().await, [AlertKind::StoreUnavailable]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_claim_promises_nothing_where_the_completer_may_follow() {
    let site = Site::memory();
    let (dying, survivor) = (site.node(), site.node());
    dying.link.fail(Op::Claim, Fault::LoseReply);
    dying.link.fail(Op::Write, Fault::Hang);
    dying.app(Policy::resumable()).send(post("k")).await.is("503 store-unavailable pending");
    dying.app(Policy::resumable().keep_no_request()).send(post("unkept")).await.is("503 store-unavailable");
    dying.link.fail(Op::Claim, Fault::Refuse);
    dying.app(Policy::resumable()).send(post("refused")).await.is("503 store-unavailable");
    sleep(60 * SECOND).await;
    assert_eq!(survivor.state("k").await, Some(State::Pending));
}

async fn a_claim_that_commits_late_is_released(site: Site) {
    let node = site.node();
    node.link.fail(Op::Claim, Fault::Detain);
    node.app(Policy::plain()).send(post("k")).await.is("503 store-unavailable");
    until("a release to find nothing", async || node.link.calls(Op::Write) > 1).await;
    node.link.deliver().await;
    node.reaches("k", State::NotDone).await;
}

#[tokio::test(start_paused = true)]
async fn the_release_of_a_lost_claim_spares_the_real_owner_and_ends_after_a_lease() {
    let site = Site::memory();
    let (node, owner) = (site.node(), site.app(Policy::plain()));
    let held = owner.hold(post("k")).await;
    node.link.fail(Op::Claim, Fault::LoseReply);
    node.app(Policy::plain()).send(post("k")).await.is("503 store-unavailable");
    let mut tries = Vec::new();
    for seconds in [28, 4, 60] {
        sleep(seconds * SECOND).await;
        tries.push(node.link.calls(Op::Write));
    }
    assert!(tries[0] < tries[1] && tries[1] == tries[2], "{tries:?}");
    owner.send(post("k")).await.is("409 in-progress");
    held.answer("paid").await.is("200 final");
}

async fn a_takeover_whose_reply_is_lost_is_released_to_where_it_was(site: Site) {
    let node = site.node();
    let app = node.app(Policy::resumable());
    for (key, mark, state) in
        [("not done", Some(Mark::NotDone), State::NotDone), ("pending", None, State::Pending)]
    {
        app.send(post(key).answered((mark, status(503)))).await;
        node.link.fail(Op::Write, Fault::LoseReply);
        app.send(post(key)).await.is("503 store-unavailable pending");
        node.link.heal();
        node.reaches(key, state).await;
        app.send(post(key)).await.is("201 final");
    }
    assert_eq!(app.runs(), 4);
}

async fn a_result_whose_reply_is_lost_counts_as_written(site: Site) {
    let node = site.node_with(|it| it.store_timeout(HOUR));
    for (key, policy) in [("plain", Policy::plain()), ("resumable", Policy::resumable())] {
        node.link.fail(Op::Write, Fault::LoseReply);
        let caller = node.app(policy).spawn(post(key));
        node.reaches(key, State::Finished).await;
        node.link.heal();
        caller.await.unwrap().is("201 final");
    }
    assert!(node.last_alerts().await.iter().all(|kind| *kind == AlertKind::StoreUnavailable));
}

async fn a_record_that_cannot_be_read_is_not_run_again(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    for key in ["head", "response"] {
        app.send(post(key)).await.is("201 final");
        let id = Namespace::new(&site.namespace).id("acct", &key.parse().unwrap());
        let guard = site.store.read(&id).await.unwrap().unwrap().unchanged();
        let damage = |field| (key == field).then(|| Bytes::from_static(b"\xFF\xFF"));
        let update = Update { head: damage("head"), response: damage("response"), ..Update::new(id, guard) };
        assert!(site.store.update(update).await.unwrap());
        app.send(post(key)).await.is("503 store-unavailable");
        assert_eq!(node.alert(AlertKind::RecordUnreadable).await.key.as_deref(), Some(key));
    }
    assert_eq!(app.runs(), 2);
}

#[tokio::test]
async fn postgres_falling_silent_costs_no_result_and_parks_no_claim() {
    let proxy = Proxy::start(Postgres::shared().address(), 0).unwrap();
    let site =
        Site::pooled(PgPool::connect_lazy(&Site::database().url_at(proxy.address().port())).unwrap()).await;
    let node = site.node_with(|it| it.store_timeout(3 * SECOND));
    let (app, patient) = (node.app(Policy::plain()), site.node());
    assert_eq!(patient.state("running").await, None);
    let held = app.hold(post("running")).await;

    proxy.stall();
    let (refused, paid) = tokio::join!(app.send(post("new")), held.answer("paid"));
    refused.is("503 store-unavailable");
    paid.is("200 final");
    node.alert(AlertKind::WriteDelayed).await;
    proxy.resume();

    let retries = patient.app(Policy::plain());
    for (key, gist) in [("running", "200 final replayed"), ("new", "201 final")] {
        let settled =
            async || Some(retries.send(post(key)).await).filter(|it| it.header("retry-after").is_none());
        onceward_harness::until_some("the store to be back", settled).await.is(gist);
    }
    assert_eq!((app.runs(), retries.runs()), (1, 1));
}
