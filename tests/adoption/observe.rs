use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::middleware::map_request;
use axum::routing::post;
use futures_util::stream;
use http::Request;
use onceward_examples::identity;
use onceward_harness::{Postgres, until};
use onceward_server::{AlertKind, MemoryStore, Policy, State};
use onceward_tests::backend::{Backend, holds};
use onceward_tests::on_every_store;
use tower::ServiceExt;

use crate::shop::{Shop, answer, request, send};
use crate::telemetry;

on_every_store!(counts_and_changes_no_answer one_handler_with_steps_serves_every_stage);

const OBSERVED: &str = "onceward_observed_requests_total";

fn pieces(pieces: [Result<&'static str, &'static str>; 3]) -> Body {
    Body::from_stream(stream::iter(pieces))
}

/// Waits for the record, since an observed request waits only briefly for the store.
async fn settled(shop: &Shop, key: &str) -> State {
    let state = async || Some(shop.idempotency.lookup("acct_1", key).await.unwrap()?.state);
    onceward_harness::until_some("the record to settle", async || {
        state().await.filter(|state| state.expires())
    })
    .await
}

async fn counts_and_changes_no_answer(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder);
    let app = shop.app(Policy::plain().max_request_bytes(8).observe_only());
    assert_eq!(answer(&app, request("/pay", "k", "secret")).await, "201 ran");
    settled(&shop, "k").await;

    let requests = || {
        [
            request("/pay", "k", "secret"),
            request("/pay", "k", "other"),
            request("/pay", "", "no key"),
            request("/pay", "\"unclosed", "bad key"),
            Request::post("/pay").header("idempotency-key", "k").body("no scope".into()).unwrap(),
            request("/pay", "long", "stated to be too large"),
            request("/pay", "streamed", pieces([Ok("found to "), Ok("be too "), Ok("large")])),
            request("/pay", "broken", pieces([Ok("a"), Err("cut"), Ok("b")])),
            request("/pay?status=500", "failing", "x"),
        ]
    };
    for (observed, bare) in requests().into_iter().zip(requests()) {
        let (observed, bare) = (send(&app, observed).await, send(&shop.bare(), bare).await);
        assert_eq!(
            (observed.status(), observed.headers(), observed.body()),
            (bare.status(), bare.headers(), bare.body())
        );
    }
    assert_eq!(shop.runs().len(), 1 + 2 * 8, "all but the broken upload ran, with the layer and without");

    let counts = || ["fresh", "replayed", "reused", "refused"].map(|result| shop.metric(OBSERVED, result));
    until("the counts", async || counts() == [2.0, 1.0, 1.0, 6.0]).await;
    assert!(shop.alerts().await.is_empty());
    assert_eq!(shop.metric("onceward_requests_total", "replayed"), 0.0);
    assert_eq!(shop.metric("onceward_observed_routes", None), 1.0);
    assert!(holds(&telemetry::log(), format!("still run namespace=\"{}\"", shop.namespace)));
    assert!(!holds(&backend.fields(&shop.namespace).await, "secret"));
}

async fn one_handler_with_steps_serves_every_stage(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder);
    let stages = [
        (Policy::resumable().observe_only(), ["200 ran", "200 ran", "200 ran"]),
        (Policy::resumable().key_optional(), ["200 ran", "200 replayed", "200 ran"]),
        (Policy::resumable().key_required_when(|_| false), ["200 ran", "200 replayed", "200 ran"]),
        (Policy::resumable(), ["200 ran", "200 replayed", "400 key-missing"]),
    ];
    for (number, (policy, expected)) in stages.into_iter().enumerate() {
        let (app, key, before) = (shop.app(policy), format!("k{number}"), shop.runs().len());
        for (key, expected) in [&key, &key, ""].into_iter().zip(expected) {
            assert_eq!(answer(&app, request("/steps", key, "x")).await, expected, "stage {number}");
        }
        assert_eq!(shop.runs().len() - before, expected.iter().filter(|it| it.ends_with("ran")).count());
    }
    assert!(shop.alerts().await.is_empty());
}

#[tokio::test]
async fn a_key_that_ran_under_observation_does_not_run_again_once_enforced() {
    let shop = Shop::new(&Backend::memory(), |builder| builder);
    send(&shop.app(Policy::plain().observe_only()), request("/pay", "k", "x")).await;
    settled(&shop, "k").await;
    assert_eq!(
        answer(&shop.app(Policy::plain()), request("/pay", "k", "x")).await,
        "500 response-not-stored"
    );
    assert_eq!(shop.runs().len(), 1);
}

#[tokio::test]
async fn an_observing_node_leaves_a_pending_record_to_those_that_enforce() {
    let shop = Shop::new(&Backend::memory(), |builder| builder);
    let (enforcing, pay) = (shop.app(Policy::resumable()), || request("/steps?lose=1", "k", "x"));
    assert_eq!(answer(&enforcing, pay()).await, "503 attempt-failed");
    send(&shop.app(Policy::resumable().observe_only()), pay()).await;
    until("the count", async || shop.metric(OBSERVED, "resumed") == 1.0).await;
    assert_eq!(answer(&enforcing, pay()).await, "200 ran");
    assert_eq!(shop.runs()[0], shop.runs()[2]);
}

#[tokio::test]
async fn a_panic_reaches_the_server_and_parks_nothing() {
    let shop = Shop::new(&Backend::memory(), |builder| builder);
    for (key, policy) in [("plain", Policy::plain()), ("resumable", Policy::resumable())] {
        let call = shop.app(policy.observe_only()).oneshot(request("/pay?status=0", key, "x"));
        assert!(tokio::spawn(call).await.unwrap_err().is_panic());
        assert_eq!(settled(&shop, key).await, State::Unknown);
    }
    assert!(shop.alerts().await.is_empty());
}

#[test]
fn a_crash_parks_nothing() {
    let (backend, runtime) = (Backend::memory(), || tokio::runtime::Runtime::new().unwrap());
    let shop = runtime().block_on(async {
        let shop = Shop::new(&backend, |builder| builder.lease(Duration::from_millis(50)).without_reaper());
        let app = Router::new()
            .route("/", post(std::future::pending::<()>))
            .layer(shop.idempotency.layer_with(Policy::plain().observe_only()).unwrap())
            .layer(map_request(identity::authenticate));
        tokio::spawn(app.oneshot(request("/", "k", "x")));
        until("the claim", async || shop.metric(OBSERVED, "fresh") == 1.0).await;
        shop
    });
    runtime().block_on(async {
        let next = shop.node(&backend, |builder| builder.reaper_interval(Duration::from_millis(10)));
        assert_eq!(settled(&next, "k").await, State::Unknown);
        assert!(next.alerts().await.is_empty());
    });
}

#[tokio::test]
async fn a_store_that_is_full_or_silent_changes_no_answer() {
    let postgres = Postgres::start();
    let proxy = onceward_examples::proxy::Proxy::start(postgres.address(), 0).unwrap();
    let url = postgres.database().url_at(proxy.address().port());
    let silent = onceward_examples::stores::open(&url).await.unwrap();
    proxy.stall();
    for store in [Arc::new(MemoryStore::with_capacity(0)), silent] {
        let backend = Backend { store, ..Backend::memory() };
        let shop = Shop::new(&backend, |builder| builder.store_timeout(Duration::from_millis(400)));
        for policy in [Policy::plain(), Policy::resumable()] {
            assert_eq!(answer(&shop.app(policy.observe_only()), request("/pay", "k", "x")).await, "201 ran");
        }
        until("the counts", async || shop.metric(OBSERVED, "unavailable") == 2.0).await;
    }
}

#[tokio::test]
async fn steps_that_are_left_halfway_still_park() {
    let shop = Shop::new(&Backend::memory(), |builder| builder);
    send(&shop.app(Policy::resumable().observe_only()), request("/steps?lose=1", "k", "x")).await;
    assert!(matches!(&shop.alerts().await[..], [alert] if matches!(alert.kind, AlertKind::Parked(_))));
}
