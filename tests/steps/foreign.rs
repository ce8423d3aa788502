//! Foreign steps, on the memory store and a paused clock.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use futures_util::FutureExt;
use http::StatusCode;
use onceward_server::CallOutcome::{Done, Lost, NotDone, Unrecognized};
use onceward_server::{
    AlertKind, CallOutcome, Mark, Operation, ParkCause, Policy, Resolution, State, StepError, StepState,
};
use tokio::sync::Barrier;
use tokio::time::sleep;

use crate::support::{Calls, HOUR, Node, call, send};

const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn deduplicated(node: &Node, calls: &Calls) -> Router {
    let calls = calls.clone();
    node.route(async move |op: Operation| op.foreign("charged").deduplicated(|call| calls.make(call)).await)
}

pub(crate) fn at_most_once(node: &Node, calls: &Calls) -> Router {
    let calls = calls.clone();
    node.route(async move |op: Operation| op.foreign("charged").at_most_once(|call| calls.make(call)).await)
}

/// Its calls take up to 30 s, and its margin is 60 s.
fn queryable(node: &Node, calls: &Calls, queries: &Calls) -> Router {
    let (calls, queries) = (calls.clone(), queries.clone());
    node.route(async move |op: Operation| {
        op.foreign("charged").queryable(60 * SECOND, |call| calls.make(call), |call| queries.make(call)).await
    })
}

#[tokio::test(start_paused = true)]
async fn a_later_attempt_skips_recorded_steps_and_gets_their_outputs() {
    let (node, first, second) =
        (Node::in_memory(), Calls::giving([Done("one".into())]), Calls::giving([NotDone]));
    let calls = (first.clone(), second.clone());
    let routes = node.route(async move |op: Operation| {
        let one = op.foreign("first").at_most_once(|call| calls.0.make(call)).await?;
        let two = op.foreign("second").at_most_once(|call| calls.1.make(call)).await?;
        Ok::<_, StepError>(format!("{one} {two}"))
    });
    let failed = send(&routes, "k").await;
    assert_eq!(failed.gist(), "503 attempt-failed pending");
    assert_eq!(failed.headers["idempotency-outcome"], "pending");
    assert_eq!(send(&routes, "k").await.body, "one ok");
    assert_eq!(send(&routes, "k").await.gist(), "200 final replayed");
    assert_eq!((first.count(), second.count()), (1, 2));
    assert_eq!(node.last_alerts().await, []);
}

#[tokio::test(start_paused = true)]
async fn joined_steps_run_at_once_and_only_the_lost_one_is_sent_again() {
    let (node, card, fraud) = (Node::in_memory(), Calls::giving([Lost]), Calls::default());
    let (calls, both) = ((card.clone(), fraud.clone()), Arc::new(Barrier::new(2)));
    let routes = node.route(async move |op: Operation| {
        let together = async |calls: &Calls, call| {
            if calls.count() == 0 {
                both.wait().await;
            }
            calls.make(call).await
        };
        let (card, fraud) = tokio::join!(
            op.foreign("card").deduplicated(|call| together(&calls.0, call)),
            op.foreign("fraud").deduplicated(|call| together(&calls.1, call)),
        );
        Ok::<_, StepError>(card? + &fraud?)
    });
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    assert_eq!(send(&routes, "k").await.body, "okok");
    assert_eq!((card.count(), fraud.count()), (2, 1));
    assert_eq!(card.keys()[0], card.keys()[1]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_cancelled_at_its_deadline_and_counts_as_lost() {
    let node = Node::in_memory();
    let routes = node.route(async |op: Operation| {
        op.foreign("charged").timeout(SECOND).at_most_once(|_| sleep(2 * SECOND).map(Done)).await
    });
    assert_eq!(send(&routes, "k").await.gist(), "500 outcome-unknown unknown");
    node.alert(AlertKind::Parked(ParkCause::CallLost)).await;
}

#[tokio::test(start_paused = true)]
async fn a_resends_not_done_leaves_the_first_call_in_doubt() {
    let (node, calls) = (Node::in_memory(), Calls::giving([Lost, NotDone]));
    for _ in 0..2 {
        assert_eq!(send(&deduplicated(&node, &calls), "k").await.gist(), "503 attempt-failed pending");
    }
    assert_eq!(node.record("k").await.steps[0].state, StepState::Unknown);
    assert_eq!(send(&at_most_once(&node, &calls), "k").await.gist(), "500 outcome-unknown unknown");
    assert_eq!(calls.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_could_land_after_the_providers_window_parks() {
    let (node, calls) = (Node::in_memory(), Calls::giving([Lost, Lost]));
    let provider = calls.clone();
    let routes = node.route(async move |op: Operation| {
        op.foreign("charged").deduplicated_for(HOUR, |call| provider.make(call)).await
    });
    send(&routes, "k").await;
    sleep(HOUR - 40 * SECOND).await;
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    // The window counts from the first call, and has less than one call's timeout left.
    sleep(20 * SECOND).await;
    assert_eq!(send(&routes, "k").await.gist(), "500 outcome-unknown unknown");
    assert_eq!(calls.count(), 2);
    node.alert(AlertKind::Parked(ParkCause::ProviderWindowSpent)).await;
}

#[tokio::test(start_paused = true)]
async fn the_provider_is_asked_only_after_the_deadline_and_the_margin() {
    let (node, calls, queries) =
        (Node::in_memory(), Calls::giving([Lost]), Calls::giving([Done("found".into())]));
    let routes = queryable(&node, &calls, &queries);
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    let early = send(&routes, "k").await;
    assert_eq!((&*early.gist(), early.headers["retry-after"].to_str().unwrap()), ("409 in-progress", "91"));
    sleep(89 * SECOND).await;
    assert_eq!((&*send(&routes, "k").await.gist(), queries.count()), ("409 in-progress", 0));
    sleep(2 * SECOND).await;
    assert_eq!(send(&routes, "k").await.body, "found");
    assert_eq!(queries.keys(), calls.keys());
}

#[tokio::test(start_paused = true)]
async fn only_a_query_that_proves_not_done_causes_a_resend() {
    let (node, calls, queries) =
        (Node::in_memory(), Calls::giving([Lost, Lost]), Calls::giving([Lost, NotDone]));
    let routes = queryable(&node, &calls, &queries);
    send(&routes, "k").await;
    sleep(HOUR).await;
    assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("503 attempt-failed pending", 1));
    assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("503 attempt-failed pending", 2));
    // The resend was lost too, and has a margin of its own.
    assert_eq!((&*send(&routes, "k").await.gist(), queries.count()), ("409 in-progress", 2));
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_not_recognized_parks_whatever_the_step_declares() {
    let node = Node::in_memory();
    let strange = || Unrecognized("code 136".into());
    let (calls, queries) =
        (Calls::giving([strange(), strange(), strange(), Lost]), Calls::giving([strange()]));
    let asking = queryable(&node, &calls, &queries);
    for (key, routes) in
        [("a", &deduplicated(&node, &calls)), ("b", &at_most_once(&node, &calls)), ("c", &asking)]
    {
        for _ in 0..2 {
            assert_eq!(send(routes, key).await.gist(), "500 outcome-unknown unknown");
        }
    }
    send(&asking, "d").await;
    sleep(HOUR).await;
    assert_eq!(send(&asking, "d").await.gist(), "500 outcome-unknown unknown");
    assert_eq!(calls.count(), 4);
    assert!(node.alert(AlertKind::Parked(ParkCause::UnrecognizedAnswer)).await.detail.contains("code 136"));
}

#[tokio::test(start_paused = true)]
async fn a_parked_step_resumes_once_a_person_has_said_what_happened() {
    let (node, calls) = (Node::in_memory(), Calls::giving([Lost, Lost]));
    let routes = at_most_once(&node, &calls);
    let done = Resolution::step_done("charged", "by hand").unwrap();
    for (key, resolution, body) in [("a", done, "by hand"), ("b", Resolution::NotDone, "ok")] {
        assert_eq!(send(&routes, key).await.gist(), "500 outcome-unknown unknown");
        node.idempotency.resolve(&node.record(key).await, resolution, "on-call", "the ledger").await.unwrap();
        assert_eq!(send(&routes, key).await.body, body);
    }
    assert_eq!(calls.count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_handler_cannot_hide_a_failed_step() {
    let (node, later) = (Node::in_memory(), Calls::default());
    let calls = later.clone();
    let routes = node.route(async move |op: Operation| {
        _ = op.foreign("charged").deduplicated(async |_| CallOutcome::<()>::Lost).await;
        _ = op.foreign("shipped").deduplicated(|call| calls.make(call)).await;
        (Mark::Final, "all is well")
    });
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    assert_eq!((node.record("k").await.state, later.count()), (State::Pending, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_the_handler_cancels_is_in_doubt_and_stops_the_later_steps() {
    let (node, later) = (Node::in_memory(), Calls::default());
    let calls = later.clone();
    let routes = node.route(async move |op: Operation| {
        let slow = op.foreign("screened").at_most_once(|_| sleep(2 * SECOND).map(Done));
        _ = tokio::time::timeout(SECOND, slow).await;
        op.foreign("charged").deduplicated(|call| calls.make(call)).await
    });
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    assert_eq!((&*send(&routes, "k").await.gist(), later.count()), ("500 outcome-unknown unknown", 0));
}

#[tokio::test(start_paused = true)]
async fn a_takeover_that_is_turned_away_leaves_the_record_pending() {
    let (node, calls) = (Node::in_memory(), Calls::giving([Lost]));
    send(&deduplicated(&node, &calls), "k").await;
    assert_eq!(send(&node.route(async || StatusCode::FORBIDDEN), "k").await.gist(), "403 pending");
    assert_eq!(send(&node.route(async || StatusCode::NOT_FOUND), "k").await.gist(), "404 pending");
    assert_eq!(send(&deduplicated(&node, &calls), "k").await.gist(), "200 final");
}

#[tokio::test(start_paused = true)]
async fn a_record_with_steps_is_never_reported_not_done() {
    let routes = Node::in_memory().route(async |op: Operation| {
        op.foreign("charged").deduplicated(async |_| Done(())).await?;
        Ok::<_, StepError>((StatusCode::CONFLICT, Mark::NotDone, "").into_response())
    });
    assert_eq!(send(&routes, "k").await.gist(), "409 pending");
}

#[tokio::test(start_paused = true)]
async fn without_a_key_steps_run_under_a_new_one_and_what_does_not_finish_parks() {
    let (node, calls) = (Node::in_memory(), Calls::giving([Done("a".into()), Done("b".into()), Lost]));
    let provider = calls.clone();
    let routes = node.route_with(Policy::resumable().key_optional(), async move |op: Operation| {
        op.foreign("charged").deduplicated(|call| provider.make(call)).await
    });
    let keyless = || call(&routes, http::Request::post("/").header("authorization", "Bearer alice"), "");
    assert_eq!([keyless().await.body, keyless().await.body], ["a", "b"]);
    assert_ne!(calls.keys()[0], calls.keys()[1]);
    assert_eq!(keyless().await.gist(), "500 outcome-unknown unknown");
    let alert = node.alert(AlertKind::Parked(ParkCause::NoRetryPossible)).await;
    assert_eq!(node.record(&alert.key.unwrap()).await.steps[0].derived_key.as_ref(), calls.keys().last());
}

#[tokio::test(start_paused = true)]
async fn outputs_past_the_records_limit_park_it() {
    let (node, calls) = (Node::in_memory(), Calls::giving(vec![Done("x".repeat(3 << 20)); 4]));
    let provider = calls.clone();
    let routes = node.route(async move |op: Operation| {
        for part in 0..4 {
            op.foreign(format!("part {part}")).deduplicated(|call| provider.make(call)).await?;
        }
        Ok::<_, StepError>(())
    });
    assert_eq!((&*send(&routes, "k").await.gist(), calls.count()), ("500 outcome-unknown unknown", 3));
    assert!(node.alert(AlertKind::Parked(ParkCause::StepNotRecordable)).await.detail.contains("8 MiB"));
}

#[tokio::test(start_paused = true)]
async fn an_output_that_a_later_attempt_could_not_read_is_found_out_at_once() {
    let node = Node::in_memory();
    let routes = node.route(async |op: Operation| {
        op.foreign("rated").deduplicated(async |_| Done(f64::NAN)).await.map(drop)
    });
    assert_eq!(send(&routes, "k").await.gist(), "500 outcome-unknown unknown");
    node.alert(AlertKind::Parked(ParkCause::StepNotRecordable)).await;
}

#[tokio::test(start_paused = true)]
async fn steps_on_a_plain_route_are_refused_and_the_key_stays_free() {
    let (node, calls) = (Node::in_memory(), Calls::default());
    let plain = node.route_with(Policy::plain(), async |_: Operation| ());
    let refusal = send(&plain, "k").await;
    assert_eq!(refusal.gist(), "500 misconfigured");
    assert!(refusal.text().contains("Policy::resumable()"));
    assert_eq!(send(&deduplicated(&node, &calls), "k").await.gist(), "200 final");
}
