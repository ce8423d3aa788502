use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::post;
use http::StatusCode;
use onceward_examples::identity;
use onceward_server::test_kit::Flaw::{self, *};
use onceward_server::test_kit::{Trial, probe};
use onceward_server::{Idempotency, KeySource, Mark, MemoryStore, Policy, Scope};

fn request(trial: Trial) -> Request<String> {
    Request::post("/pay")
        .header("authorization", ["Bearer alice", "Bearer bob"][trial.caller])
        .header("idempotency-key", &trial.key)
        .body(format!(r#"{{"token": "{}", "amount": {}}}"#, trial.key, trial.amount))
        .unwrap()
}

/// Its answer never varies, so that equal bodies prove nothing.
fn routes() -> Router {
    Router::new().route("/pay", post(async || "paid"))
}

fn protected(routes: Router, scope: Scope, policy: Policy) -> Router {
    let layer = Idempotency::new(MemoryStore::new(), scope).layer_with(policy).unwrap();
    routes.layer(layer).layer(map_request(identity::authenticate))
}

async fn flaws(router: Router) -> Vec<Flaw> {
    probe(router, request).await.err().map(|failure| failure.flaws).unwrap_or_default()
}

async fn flaws_under(policy: Policy) -> Vec<Flaw> {
    flaws(protected(routes(), identity::scope(), policy)).await
}

#[tokio::test]
async fn a_protected_route_passes_and_runs_once_for_each_caller() {
    let in_body = Policy::plain().key(KeySource::json_member("token"));
    for (policy, mark) in
        [(Policy::plain(), Mark::Final), (Policy::resumable(), Mark::Secret), (in_body, Mark::Final)]
    {
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let pay = async move || {
            counter.fetch_add(1, SeqCst);
            tokio::task::yield_now().await;
            mark.on(http::Response::new(String::from("paid")))
        };
        let router = protected(Router::new().route("/pay", post(pay)), identity::scope(), policy);
        assert_eq!(flaws(router.clone()).await, []);
        assert_eq!(runs.load(SeqCst), 2);
        assert_eq!(flaws(router).await, [], "a second probe meets the first one's key");
    }
}

#[tokio::test]
async fn a_route_that_the_layer_does_not_protect_is_caught() {
    let added_after_the_layer = protected(Router::new(), identity::scope(), Policy::plain()).merge(routes());
    let other_header = Policy::plain().key(KeySource::query("key")).key_optional();
    for found in [
        flaws(routes()).await,
        flaws(added_after_the_layer).await,
        flaws_under(Policy::plain().observe_only()).await,
        flaws_under(other_header).await,
    ] {
        assert_eq!(found, [RunsTwice, AcceptsChangedBody]);
    }
}

#[tokio::test]
async fn a_global_scope_is_caught() {
    assert_eq!(flaws(protected(routes(), Scope::global(), Policy::plain())).await, [ReplaysAcrossCallers]);
}

#[tokio::test]
async fn a_fingerprint_that_ignores_the_body_is_caught() {
    let blind = Policy::plain().fingerprint_with(|request, _| request.uri.to_string());
    assert_eq!(flaws_under(blind).await, [AcceptsChangedBody]);
}

#[tokio::test]
async fn a_request_that_does_not_get_through_never_passes() {
    let refusing = Router::new().route("/pay", post(async || StatusCode::UNPROCESSABLE_ENTITY));
    let only_alice = Scope::from_extension(|account: &identity::Account| account.0.clone());
    let only_alice =
        protected(routes(), only_alice, Policy::plain()).layer(map_request(async |request: Request| {
            (request.headers()["authorization"] == "Bearer alice")
                .then_some(request)
                .ok_or(StatusCode::FORBIDDEN)
        }));
    let no_identity = routes().layer(Idempotency::new(MemoryStore::new(), identity::scope()).layer());
    for (router, cause) in [
        (Router::new(), "404"),
        (protected(refusing, identity::scope(), Policy::plain()), "422"),
        (only_alice, "second caller's request got 403"),
        (no_identity, "500"),
    ] {
        let found = flaws(router).await;
        assert!(matches!(&found[..], [Inconclusive(why)] if why.contains(cause)), "{found:?}");
    }
}
