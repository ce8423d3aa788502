//! The completer, on the memory store and a paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{OriginalUri, Path};
use axum::routing::post;
use axum::{Extension, Router};
use http::{HeaderMap, HeaderName, StatusCode};
use onceward_examples::identity::Account;
use onceward_server::CallOutcome::{Done, Lost, NotDone};
use onceward_server::{AlertKind, CallOutcome, Mark, Operation, ParkCause, Policy, State};
use tokio::time::{Instant, sleep};

use crate::foreign::deduplicated;
use crate::support::{Calls, HOUR, Node, call, request, send};

const MINUTE: Duration = Duration::from_secs(60);

pub(crate) fn complete(node: &Node, routes: &Router) {
    node.idempotency.completer(routes.clone(), async |scope| Some(Account(scope))).spawn().unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_leaves_a_record_to_its_caller_for_a_minute_and_then_finishes_it() {
    let (node, calls) = (Node::in_memory(), Calls::giving([Lost]));
    let routes = deduplicated(&node, &calls);
    complete(&node, &routes);
    send(&routes, "k").await;
    sleep(MINUTE.mul_f64(0.9)).await;
    assert_eq!(calls.count(), 1);
    sleep(HOUR).await;
    assert_eq!(send(&routes, "k").await.gist(), "200 final replayed");
    assert_eq!(calls.keys(), vec![calls.keys().remove(0); 2]);
    assert_eq!(node.last_alerts().await, []);
}

#[tokio::test(start_paused = true)]
async fn it_sends_the_original_uri_body_and_listed_headers_through_nested_routers() {
    let (node, calls) = (Node::in_memory(), Calls::giving([NotDone]));
    let handler = async move |op: Operation,
                              Path(city): Path<String>,
                              OriginalUri(uri): OriginalUri,
                              Extension(account): Extension<Account>,
                              headers: HeaderMap,
                              body: String| {
        let mut names: Vec<_> = headers.keys().map(HeaderName::as_str).collect();
        names.sort_unstable();
        let seen = format!("{city} {uri} {} {} {body}", account.0, names.join(","));
        op.foreign("charged").deduplicated(|call| calls.make(call)).await.map(|_| seen)
    };
    let policy = Policy::resumable().keep_headers([HeaderName::from_static("x-kept")]);
    let inner =
        Router::new().route("/rides", post(handler)).layer(node.idempotency.layer_with(policy).unwrap());
    let routes = Router::new().nest("/v1", Router::new().nest("/{city}", inner));
    complete(&node, &routes);
    let ride = || {
        let headers = [("x-kept", "1"), ("x-other", "1"), ("cookie", "a=b"), ("content-type", "text/plain")];
        let request = request("/v1/oslo/rides?tip=1%202", "k");
        call(
            &routes,
            headers.into_iter().fold(request, |it, (name, value)| it.header(name, value)),
            "to the port",
        )
    };
    ride().await;
    sleep(HOUR).await;
    let replay = ride().await;
    assert_eq!(replay.gist(), "200 final replayed");
    let headers = "content-length,content-type,idempotency-key,x-kept";
    assert_eq!(replay.body, format!("oslo /v1/oslo/rides?tip=1%202 alice {headers} to the port"));
}

#[tokio::test(start_paused = true)]
async fn it_backs_off_and_parks_at_its_cap() {
    let (node, times) = (Node::in_memory(), Arc::new(Mutex::new(Vec::new())));
    let seen = times.clone();
    let routes = node.route(async move |op: Operation| {
        seen.lock().unwrap().push(Instant::now());
        op.foreign("charged").deduplicated(async |_| CallOutcome::<()>::NotDone).await
    });
    let completer = node.idempotency.completer(routes.clone(), async |scope| Some(Account(scope)));
    completer.max_attempts(9).spawn().unwrap();
    send(&routes, "k").await;
    sleep(6 * HOUR).await;
    assert_eq!(send(&routes, "k").await.gist(), "500 outcome-unknown unknown");
    let mut alerts = node.last_alerts().await;
    alerts.retain(|kind| *kind != AlertKind::StillParked);
    assert_eq!(alerts, [AlertKind::Parked(ParkCause::CompleterGaveUp)]);

    let times = times.lock().unwrap();
    assert_eq!(times.len(), 1 + 9);
    for (tries, pair) in times[1..].windows(2).enumerate() {
        let (pause, longest) = (pair[1] - pair[0] - MINUTE, (MINUTE * (1 << tries)).min(HOUR));
        assert!(longest / 2 <= pause && pause <= longest + MINUTE / 6, "pause {tries} took {pause:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_waits_out_a_lost_calls_margin_and_asks() {
    let (node, calls, queries) =
        (Node::in_memory(), Calls::giving([Lost]), Calls::giving([Done("found".into())]));
    let provider = (calls.clone(), queries.clone());
    let routes = node.route(async move |op: Operation| {
        op.foreign("charged")
            .queryable(HOUR, |call| provider.0.make(call), |call| provider.1.make(call))
            .await
    });
    let completer = node.idempotency.completer(routes.clone(), async |scope| Some(Account(scope)));
    completer.max_attempts(2).spawn().unwrap();
    send(&routes, "k").await;
    sleep(HOUR).await;
    assert_eq!(queries.count(), 0);
    sleep(HOUR).await;
    assert_eq!((node.record("k").await.state, calls.count(), queries.count()), (State::Finished, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn it_leaves_alone_what_was_reported_not_done_and_what_keeps_no_request() {
    let (node, calls) = (Node::in_memory(), Calls::default());
    complete(&node, &deduplicated(&node, &calls));
    let closed = node.route(async || (StatusCode::SERVICE_UNAVAILABLE, Mark::NotDone, ""));
    assert_eq!(send(&closed, "closed").await.gist(), "503 not-done");
    let private = node.route_with(Policy::resumable().keep_no_request(), async || StatusCode::BAD_GATEWAY);
    assert_eq!(send(&private, "private").await.gist(), "502 pending");
    sleep(HOUR).await;
    let states = [node.record("closed").await.state, node.record("private").await.state];
    assert_eq!((states, calls.count()), ([State::NotDone, State::Pending], 0));
}

#[tokio::test(start_paused = true)]
async fn it_runs_nothing_without_the_callers_own_identity() {
    for (restored, alerted) in [(None, false), (Some("bob"), true)] {
        let (node, calls) = (Node::in_memory(), Calls::giving([Lost]));
        let routes = deduplicated(&node, &calls);
        let restore = move |_| async move { restored.map(|name| Account(name.into())) };
        node.idempotency.completer(routes.clone(), restore).spawn().unwrap();
        send(&routes, "k").await;
        sleep(5 * MINUTE).await;
        assert_eq!((node.record("k").await.state, calls.count()), (State::Pending, 1));
        assert_eq!(node.last_alerts().await.contains(&AlertKind::Misconfigured), alerted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_router_that_lacks_the_route_or_the_layer_raises_an_alert() {
    let unprotected = Router::new().route("/", post(async || "done with no record"));
    for (router, state, alert) in [
        (Router::new(), State::Pending, AlertKind::Misconfigured),
        (unprotected, State::Parked, AlertKind::Parked(ParkCause::HandlerFailed)),
    ] {
        let node = Node::in_memory();
        complete(&node, &router);
        send(&deduplicated(&node, &Calls::giving([Lost])), "k").await;
        sleep(5 * MINUTE).await;
        assert_eq!(node.record("k").await.state, state);
        assert_eq!(node.last_alerts().await[0], alert);
    }
}

#[tokio::test(start_paused = true)]
async fn it_works_on_no_more_records_at_once_than_it_may_and_stops_with_the_node() {
    let (node, slots) = (Node::in_memory(), Arc::new(tokio::sync::Semaphore::new(3)));
    for key in 0..10 {
        send(&node.route(async || StatusCode::BAD_GATEWAY), &key.to_string()).await;
    }
    let slow = node.route(async move || {
        let Ok(_slot) = slots.try_acquire() else { return StatusCode::CONFLICT };
        sleep(MINUTE).await;
        StatusCode::CREATED
    });
    let completer = node.idempotency.completer(slow, async |scope| Some(Account(scope)));
    let task = completer.concurrency(3).spawn().unwrap();
    // Four rounds of a minute, after a minute's idleness.
    sleep(6 * MINUTE).await;
    for key in 0..10 {
        assert_eq!(node.record(&key.to_string()).await.status, Some(StatusCode::CREATED));
    }
    node.last_alerts().await;
    task.await.unwrap();
}
