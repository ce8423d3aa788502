//! Handlers that change while records are unfinished.

use std::time::Duration;

use axum::Router;
use onceward_server::CallOutcome::{Lost, NotDone};
use onceward_server::{AlertKind, MemoryStore, Operation, ParkCause, Policy, State, StepError};

use crate::support::{Calls, HOUR, Node, send};

/// A handler that makes one call for each name, in order.
fn chain(node: &Node, calls: &Calls, names: &'static [&'static str]) -> Router {
    let calls = calls.clone();
    node.route(async move |op: Operation| {
        for name in names {
            op.foreign(*name).deduplicated(|call| calls.make(call)).await?;
        }
        Ok::<_, StepError>(())
    })
}

/// Leaves `charged` done, and `shipped` lost.
async fn half_done(node: &Node) -> Calls {
    let calls = Calls::giving([onceward_server::CallOutcome::Done("ch_1".into()), Lost]);
    assert_eq!(
        send(&chain(node, &calls, &["charged", "shipped"]), "k").await.gist(),
        "503 attempt-failed pending"
    );
    calls
}

#[tokio::test(start_paused = true)]
async fn a_renamed_removed_or_inserted_step_makes_no_call() {
    let deploys: [&[&str]; 5] = [
        &["paid", "shipped"],
        &["charged", "sent"],
        &["shipped"],
        &["charged"],
        &["screened", "charged", "shipped"],
    ];
    for names in deploys {
        let node = Node::in_memory();
        let calls = half_done(&node).await;
        assert_eq!(
            send(&chain(&node, &calls, names), "k").await.gist(),
            "503 attempt-failed pending",
            "{names:?}"
        );
        assert_eq!(calls.count(), 2, "{names:?}");
        assert_eq!(send(&chain(&node, &calls, &["charged", "shipped"]), "k").await.gist(), "200 final");
        assert_eq!(node.last_alerts().await, [AlertKind::StepMismatch], "{names:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_no_node_understands_parks_when_its_window_ends() {
    let node = Node::with(MemoryStore::new(), |builder| builder.reaper_interval(Duration::from_secs(600)));
    let calls = half_done(&node).await;
    send(&chain(&node, &calls, &["paid"]), "k").await;
    tokio::time::sleep(22 * HOUR).await;
    assert_eq!(node.record("k").await.state, State::Pending);
    tokio::time::sleep(2 * HOUR).await;
    node.alert(AlertKind::Parked(ParkCause::WindowSpent)).await;
}

#[tokio::test(start_paused = true)]
async fn a_route_that_is_no_longer_resumable_does_not_run_a_record_with_steps() {
    let node = Node::in_memory();
    half_done(&node).await;
    let plain = node.route_with(Policy::plain(), async || "charged again");
    assert_eq!(send(&plain, "k").await.gist(), "503 attempt-failed pending");
    assert_eq!(node.last_alerts().await, [AlertKind::StepMismatch]);
}

#[tokio::test(start_paused = true)]
async fn a_step_added_in_front_is_skipped_for_records_that_predate_it() {
    let node = Node::in_memory();
    let (calls, screenings) = (half_done(&node).await, Calls::giving([NotDone]));
    let screen = screenings.clone();
    let routes = node.route(async move |op: Operation| {
        if !op.predates("screened") {
            op.foreign("screened").deduplicated(|call| screen.make(call)).await?;
        }
        op.foreign("charged").deduplicated(|call| calls.make(call)).await?;
        op.foreign("shipped").deduplicated(|call| calls.make(call)).await
    });
    assert_eq!((&*send(&routes, "k").await.gist(), screenings.count()), ("200 final", 0));
    send(&routes, "new").await;
    assert_eq!((&*send(&routes, "new").await.gist(), screenings.count()), ("200 final", 2));
}

#[tokio::test(start_paused = true)]
async fn a_name_used_twice_is_an_error() {
    let (node, calls) = (Node::in_memory(), Calls::default());
    let routes = chain(&node, &calls, &["charged", "charged"]);
    for _ in 0..2 {
        assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("503 attempt-failed pending", 1));
    }
    assert!(node.alert(AlertKind::StepMismatch).await.detail.contains("used twice"));
}
