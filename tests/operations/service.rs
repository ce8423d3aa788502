//! A small service with a console, on a real socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::header::COOKIE;
use http::request::Parts;
use http::{Method, StatusCode};
use onceward_server::store::Store;
use onceward_server::{
    CallOutcome, Console, Idempotency, Mark, MemoryStore, Operation, Operator, Policy, Scope, StepError,
};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

pub(crate) const SCOPE: &str = "acct_1";
/// Stands in responses and in steps' outputs.
pub(crate) const SECRET: &str = "4242-4242";

pub(crate) struct Service {
    pub(crate) origin: String,
    /// How often money may have moved.
    pub(crate) charges: Arc<AtomicU32>,
    pub(crate) idempotency: Idempotency,
    /// How many alerts of any kind have reached the hook.
    pub(crate) alerts: Arc<AtomicU32>,
    http: reqwest::Client,
}

/// The cookie `who` names the operator, whose rights are words in that name.
async fn authorize(request: Parts) -> Result<Operator, StatusCode> {
    let cookie = request.headers.get(COOKIE).and_then(|cookie| cookie.to_str().ok()?.strip_prefix("who="));
    let name = cookie.ok_or(StatusCode::UNAUTHORIZED)?;
    let operator = Operator::new(name);
    let operator = if name.contains("resolver") { operator.may_resolve(true) } else { operator };
    Ok(if name.contains("reader") { operator.may_read_bodies(true) } else { operator })
}

/// The service's first charge is lost, with the request's body as the provider's answer.
async fn steps(
    op: Operation,
    State(charges): State<Arc<AtomicU32>>,
    body: String,
) -> Result<Json<String>, StepError> {
    op.foreign("card").deduplicated(async |_| CallOutcome::Done(format!("{SECRET}{body}"))).await?;
    let charge = async |_| match charges.fetch_add(1, SeqCst) {
        0 => CallOutcome::Unrecognized(body.clone()),
        _ => CallOutcome::Done("ch_again".to_owned()),
    };
    op.foreign(format!("charge{body}")).at_most_once(charge).await.map(Json)
}

impl Service {
    pub(crate) async fn start() -> Self {
        Self::on(MemoryStore::new()).await
    }

    pub(crate) async fn on(store: impl Store) -> Self {
        let scope =
            Scope::from_request(|request| Some(request.headers.get("scope")?.to_str().ok()?.to_owned()));
        let (alerts, charges) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
        let raised = alerts.clone();
        let builder = Idempotency::builder(store, scope).on_alert(move |_| _ = raised.fetch_add(1, SeqCst));
        let idempotency = builder.build().unwrap();
        let park = async |State(charges): State<Arc<AtomicU32>>| {
            charges.fetch_add(1, SeqCst);
            Mark::Unknown.on(http::Response::new(String::new()))
        };
        let fail =
            async |body: String| (StatusCode::BAD_GATEWAY, [("x-card", SECRET)], format!("{SECRET}{body}"));
        let resumable = idempotency.layer_with(Policy::resumable().key_optional()).unwrap();
        let app = Router::new()
            .route("/park", post(park))
            .route("/fail", post(fail))
            .layer(idempotency.layer())
            .route("/steps", post(steps).layer(resumable))
            .nest("/teams/{team}", Router::new().nest("/ops", Console::new(&idempotency, authorize).router()))
            .with_state(charges.clone());
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self { origin: serve(app).await, charges, idempotency, alerts, http }
    }

    pub(crate) async fn call(&self, path: &str, key: &str) -> Response {
        self.call_as(SCOPE, path, key, "").await
    }

    pub(crate) async fn call_as(&self, scope: &str, path: &str, key: &str, body: &str) -> Response {
        let request = self.http.post(format!("{}{path}", self.origin)).body(body.to_owned());
        request.header("scope", scope).header("idempotency-key", key).send().await.unwrap()
    }

    pub(crate) fn console(&self, path: &str) -> String {
        format!("{}/teams/7/ops{path}", self.origin)
    }

    pub(crate) fn request(&self, who: &str, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.console(path)).header(COOKIE, format!("who={who}"))
    }

    pub(crate) async fn get(&self, who: &str, path: &str) -> Response {
        self.request(who, Method::GET, path).send().await.unwrap()
    }

    pub(crate) async fn json(&self, path: &str) -> Value {
        self.get("reader", path).await.json().await.unwrap()
    }

    pub(crate) async fn record(&self, key: &str) -> Value {
        self.json(&at("/api/record", key)).await
    }

    /// A request that resolves the record as it now stands, with `fields` over a good version and reason.
    pub(crate) async fn resolution(&self, who: &str, key: &str, fields: Value) -> RequestBuilder {
        let mut body =
            json!({ "version": self.record(key).await["version"], "reason": "the provider says so" });
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.request(who, Method::POST, &at("/api/resolve", key)).json(&body)
    }

    pub(crate) async fn resolve(&self, key: &str, fields: Value) -> Response {
        self.resolution("resolver", key, fields).await.send().await.unwrap()
    }
}

pub(crate) fn at(path: &str, key: &str) -> String {
    format!("{path}?scope={SCOPE}&key={key}")
}

/// Gives its origin.
pub(crate) async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    origin
}
