//! Steps whose own writes go wrong.

use std::sync::Arc;
use std::time::Duration;

use onceward_server::CallOutcome::Lost;
use onceward_server::store::{Guard, Update};
use onceward_server::{MemoryStore, Operation, PgOperation, State, StepState};
use onceward_tests::flaky::{Fault, Flaky};

use crate::foreign::{at_most_once, deduplicated};
use crate::support::{Calls, Gate, Node, Notes, note, retry, send, start};

fn faulty() -> (Arc<Flaky>, Node) {
    let store = Flaky::new(MemoryStore::new());
    (store.clone(), Node::on(store))
}

/// Whether the update records an event of this kind.
fn holds(event: &str) -> impl Fn(&Update) -> bool + use<> {
    let start = format!("{{\"{event}\"");
    move |update| update.history.as_ref().is_some_and(|change| change.bytes().starts_with(start.as_bytes()))
}

#[tokio::test(start_paused = true)]
async fn no_call_leaves_without_its_intent_and_none_is_in_doubt_for_it() {
    for fault in [Fault::Refuse, Fault::LoseReply] {
        let ((store, node), calls) = (faulty(), Calls::default());
        let routes = at_most_once(&node, &calls);
        store.fail_once(fault, holds("intent"));
        assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("503 attempt-failed pending", 0));
        assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("200 final", 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_whose_write_failed_goes_with_the_attempts_last_write() {
    for fault in [Fault::Refuse, Fault::LoseReply] {
        let ((store, node), calls) = (faulty(), Calls::default());
        let routes = at_most_once(&node, &calls);
        store.fail_once(fault, holds("done"));
        assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
        assert_eq!((send(&routes, "k").await.text(), calls.count()), ("ok", 1));
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_starts_after_its_deadline() {
    let ((store, node), calls) = (faulty(), Calls::default());
    let provider = calls.clone();
    let routes = node.route(async move |op: Operation| {
        op.foreign("charged").timeout(Duration::from_secs(1)).at_most_once(|call| provider.make(call)).await
    });
    store.fail_once(Fault::Delay(Duration::from_secs(2)), holds("intent"));
    assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("503 attempt-failed pending", 0));
    assert_eq!(node.record("k").await.steps[0].state, StepState::NotDone);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_whose_answer_is_lost_is_released_with_its_steps_and_its_window() {
    let ((store, node), calls) = (faulty(), Calls::giving([Lost]));
    let routes = deduplicated(&node, &calls);
    send(&routes, "k").await;
    let before = node.record("k").await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    store.fail_once(Fault::LoseReply, |update| matches!(update.guard, Guard::Unchanged(..)));
    assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("503 store-unavailable pending", 1));

    // Far less than a lease.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let after = node.record("k").await;
    assert_eq!(
        (after.state, after.due, after.steps[0].state),
        (State::Pending, before.due, StepState::Unknown)
    );
    assert_eq!(send(&routes, "k").await.gist(), "200 final");
}

/// A node that is cut off from its store until its lease has lapsed, and its peer.
struct Stalled {
    notes: Notes,
    store: Arc<Flaky>,
    slow: Node,
    peer: Node,
}

impl Stalled {
    async fn new(isolation: &str) -> Self {
        let notes = Notes::with_defaults(&[("default_transaction_isolation", isolation)]).await;
        let store = Flaky::new(notes.store.clone());
        let slow = Node::with(store.clone(), |it| it.lease(Duration::from_millis(400)).without_reaper());
        Self { peer: Node::with(notes.store.clone(), |it| it.without_reaper()), slow, store, notes }
    }

    async fn lapse(&self) {
        let is_renewal = |update: &Update| update.transition.is_some_and(|to| to.state == State::Running);
        self.store.fail_updates(move |update| {
            (is_renewal(update) && update.history.is_none()).then_some(Fault::Refuse)
        });
        self.peer.lapsed("k").await;
    }
}

#[tokio::test]
async fn an_owner_that_was_taken_over_between_steps_begins_no_new_one() {
    let (stalled, gate, calls) = (Stalled::new("read committed").await, Gate::default(), Calls::default());
    let shared = (gate.clone(), calls.clone());
    let handler = async move |op: Operation| {
        shared.0.pass().await;
        op.foreign("charged").at_most_once(|call| shared.1.make(call)).await
    };
    let first = start(&stalled.slow.route(handler.clone()), "k");
    gate.reached().await;
    stalled.lapse().await;
    assert_eq!(retry(&stalled.peer.route(handler), "k").await.gist(), "200 final");
    gate.open();
    assert_eq!((&*first.await.unwrap().gist(), calls.count()), ("409 in-progress", 1));
}

#[tokio::test]
async fn an_owner_that_was_taken_over_inside_a_transaction_commits_nothing() {
    for isolation in ["read committed", "repeatable read"] {
        let (stalled, gate) = (Stalled::new(isolation).await, Gate::default());
        let held = gate.clone();
        let handler = async move |mut op: PgOperation| {
            let write = async |tx: &mut sqlx::PgConnection| {
                note(tx, "ride").await?;
                held.pass().await;
                Ok::<_, sqlx::Error>(())
            };
            op.set_time_limit(crate::support::HOUR);
            op.atomic("noted", write).await
        };
        let first = start(&stalled.slow.route(handler.clone()), "k");
        gate.reached().await;
        // Above read committed the lease covers the whole transaction, so only a jump of the clock can end it.
        stalled.notes.database.sql("update onceward_records set due = now()");
        stalled.lapse().await;
        assert_eq!(retry(&stalled.peer.route(handler), "k").await.gist(), "200 final");
        stalled.store.heal();
        gate.open();
        assert_eq!(first.await.unwrap().gist(), "409 in-progress", "{isolation}");
        assert_eq!(stalled.notes.all().await, ["ride"]);
    }
}
