//! A small service that remembers what its handlers did, and what alerts it raised.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::middleware::map_request;
use axum::routing::post;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use onceward_examples::identity;
use onceward_server::{Alert, Builder, CallOutcome, Idempotency, Operation, Policy, StepError};
use onceward_tests::backend::Backend;
use tower::ServiceExt;

use crate::telemetry;

type Log<T> = Arc<Mutex<Vec<T>>>;

pub(crate) struct Shop {
    pub(crate) namespace: String,
    pub(crate) idempotency: Idempotency,
    /// The body of each plain run, and the derived key of each call.
    runs: Log<String>,
    alerts: Log<Alert>,
}

/// `?status=500` is a plain handler's answer, `?status=0` its panic, and `?lose=1` loses a step's first call.
#[derive(serde::Deserialize)]
struct Wish {
    status: Option<u16>,
    lose: Option<usize>,
}

impl Shop {
    pub(crate) fn new(backend: &Backend, set: impl FnOnce(Builder) -> Builder) -> Self {
        Self::open(backend, format!("shop-{}", fastrand::u64(..)), Log::default(), set)
    }

    /// Another node of the same service.
    pub(crate) fn node(&self, backend: &Backend, set: impl FnOnce(Builder) -> Builder) -> Self {
        Self::open(backend, self.namespace.clone(), self.runs.clone(), set)
    }

    fn open(
        backend: &Backend,
        namespace: String,
        runs: Log<String>,
        set: impl FnOnce(Builder) -> Builder,
    ) -> Self {
        telemetry::install();
        let alerts = Log::default();
        let raised = alerts.clone();
        let builder = Idempotency::builder(backend.store.clone(), identity::scope())
            .namespace(&namespace)
            .on_alert(move |alert| raised.lock().unwrap().push(alert));
        Self { namespace, idempotency: set(builder).build().unwrap(), runs, alerts }
    }

    pub(crate) fn bare(&self) -> Router {
        Router::new().route("/pay", post(pay)).route("/steps", post(steps)).with_state(self.runs.clone())
    }

    pub(crate) fn app(&self, policy: Policy) -> Router {
        self.bare()
            .layer(self.idempotency.layer_with(policy).unwrap())
            .layer(map_request(identity::authenticate))
    }

    pub(crate) fn runs(&self) -> Vec<String> {
        self.runs.lock().unwrap().clone()
    }

    /// Ends the node, so that every alert has been delivered.
    pub(crate) async fn alerts(&self) -> Vec<Alert> {
        self.idempotency.drain().await;
        self.alerts.lock().unwrap().clone()
    }

    pub(crate) fn metric(&self, name: &str, word: impl Into<Option<&'static str>>) -> f64 {
        telemetry::value(name, &self.namespace, word.into()).unwrap_or(-1.0)
    }
}

async fn pay(
    State(runs): State<Log<String>>,
    Query(wish): Query<Wish>,
    body: String,
) -> (StatusCode, String) {
    runs.lock().unwrap().push(body.clone());
    (StatusCode::from_u16(wish.status.unwrap_or(201)).expect("asked for a panic"), format!("paid {body}"))
}

async fn steps(
    op: Operation,
    State(runs): State<Log<String>>,
    Query(wish): Query<Wish>,
    body: String,
) -> Result<String, StepError> {
    let checked = op.foreign("checked").deduplicated(async |_| CallOutcome::Done(body.clone())).await?;
    let charge = async |call: onceward_server::Call| {
        let mut runs = runs.lock().unwrap();
        runs.push(call.key().to_owned());
        let calls = runs.iter().filter(|key| *key == call.key()).count();
        if calls <= wish.lose.unwrap_or(0) { CallOutcome::Lost } else { CallOutcome::Done(()) }
    };
    op.foreign("charged").deduplicated(charge).await?;
    Ok(format!("paid {checked}"))
}

/// A POST by `acct_1`. An empty key is left out.
pub(crate) fn request(path: &str, key: &str, body: impl Into<Body>) -> Request<Body> {
    request_by("acct_1", path, key, body)
}

pub(crate) fn request_by(account: &str, path: &str, key: &str, body: impl Into<Body>) -> Request<Body> {
    let request = Request::post(path).header("authorization", format!("Bearer {account}"));
    if key.is_empty() { request } else { request.header("idempotency-key", key) }.body(body.into()).unwrap()
}

pub(crate) async fn send(app: &Router, request: Request<Body>) -> Response<Bytes> {
    let (parts, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    Response::from_parts(parts, body.collect().await.unwrap().to_bytes())
}

/// The status, and then the problem's code or whether it is a replay.
pub(crate) async fn answer(app: &Router, request: Request<Body>) -> String {
    let response = send(app, request).await;
    let header = |name| response.headers().get(name).map(|value| value.to_str().unwrap());
    let word = header("idempotency-problem").or(header("idempotent-replayed").map(|_| "replayed"));
    format!("{} {}", response.status().as_u16(), word.unwrap_or("ran"))
}
