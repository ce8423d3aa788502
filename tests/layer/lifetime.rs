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
fn the_workers_start_with_a_request_if_the_layer_was_built_outside_a_runtime_or_has_outlived_one() {
    let app = App::new(Idempotency::new(MemoryStore::new(), scope()).layer());
    for key in ["first", "second"] {
        paused_runtime().block_on(async {
            let _held = app.hold(post(key)).await;
            tokio::time::sleep(120 * SECOND).await;
            app.send(post(key)).await.is("409 in-progress");
        });
    }
}

#[test]
fn a_renewal_that_ends_with_its_runtime_is_made_again() {
    let (workers, handlers) = (paused_runtime(), paused_runtime());
    let node = workers.block_on(async { Site::memory().node_with(|it| it.without_reaper()) });
    let app = node.app(Policy::plain());
    let _held = handlers.block_on(app.hold(post("k")));
    node.link.fail(Op::Renewal, Fault::Hang);
    workers.block_on(until("a renewal", async || {
        tokio::time::sleep(SECOND).await;
        node.link.hangs() > 0
    }));
    drop(workers);
    node.link.heal();
    handlers.block_on(async {
        app.send(post("other")).await.is("201 final");
        tokio::time::sleep(120 * SECOND).await;
        app.send(post("k")).await.is("409 in-progress");
    });
}

fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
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
