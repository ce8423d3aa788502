//! A handler outlives its caller, and a shutdown waits for it.

use futures_util::FutureExt;
use onceward_server::{Idempotency, MemoryStore};

use crate::rig::*;

on_both_stores!(a_handler_outlives_its_caller, a_drain_waits_for_handlers_and_streams_and_lets_no_new_one_in);

async fn a_handler_outlives_its_caller(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    let finish = app.hold(post("k")).await.hang_up().await;
    app.send(post("k")).await.is("409 in-progress");
    finish("paid");
    node.reaches("k", State::Finished).await;
    app.send(post("k")).await.is("200 final replayed").says("paid");
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_during_a_call_to_the_store_leaves_nothing_in_doubt() {
    for op in [Op::Claim, Op::Write] {
        let node = Site::memory().node();
        let app = node.app(Policy::plain());
        node.link.fail(op, Fault::Hang);
        assert!(waits(SECOND, app.send(post("k"))).await);
        node.link.heal();
        node.reaches("k", State::Finished).await;
        assert_eq!((app.runs(), node.last_alerts().await), (1, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_during_its_upload_makes_no_claim() {
    let (node, (writer, body)) = (Site::memory().node(), feed());
    let app = node.app(Policy::plain());
    writer.data("half");
    assert!(waits(SECOND, app.send(post("k").body(body))).await);
    drop(writer);
    tokio::time::sleep(SECOND).await;
    assert_eq!((app.runs(), node.link.calls(Op::Claim)), (0, 0));
}

async fn a_drain_waits_for_handlers_and_streams_and_lets_no_new_one_in(site: Site) {
    let (node, (writer, body)) = (site.node(), feed());
    let app = node.app(Policy::plain());
    let finish = app.hold(post("left")).await.hang_up().await;
    drop(app.open(post("streamed").answered(body)).await);

    let mut drain = std::pin::pin!(node.idempotency.drain());
    assert!((&mut drain).now_or_never().is_none());
    app.send(post("new")).await.is("503 store-unavailable");
    finish("paid");
    node.reaches("left", State::Finished).await;
    assert!((&mut drain).now_or_never().is_none());
    drop(writer);
    drain.await;
    assert_eq!((node.state("streamed").await, node.state("new").await), (Some(State::Finished), None));
    assert_eq!(node.last_alerts().await, []);
}

#[tokio::test(start_paused = true)]
async fn leases_are_renewed_during_a_drain() {
    let site = Site::memory();
    let (node, other) = (site.node(), site.app(Policy::plain()));
    let held = node.app(Policy::plain()).hold(post("k")).await;
    assert!(waits(120 * SECOND, node.idempotency.drain()).await);
    other.send(post("k")).await.is("409 in-progress");
    held.answer("paid").await.is("200 final");
}

#[test]
fn a_layer_built_outside_a_runtime_starts_its_workers_with_the_first_request() {
    let app = App::new(Idempotency::new(MemoryStore::new(), scope()).layer());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let _held = app.hold(post("k")).await;
        tokio::time::sleep(120 * SECOND).await;
        app.send(post("k")).await.is("409 in-progress");
    });
}

#[tokio::test(start_paused = true)]
async fn the_workers_end_with_the_last_handle() {
    let node = Site::memory().node();
    node.app(Policy::plain()).send(post("k")).await.is("201 final");
    drop(node);
    let metrics = tokio::runtime::Handle::current().metrics();
    tokio::time::sleep(HOUR).await;
    assert_eq!(metrics.num_alive_tasks(), 0);
}
