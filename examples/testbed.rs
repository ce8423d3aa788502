//! A server whose one handler misbehaves on request, for trying the layer from outside.
//!
//! ```sh
//! cargo run --example testbed -- --port 8080 --store memory
//! curl -i localhost:8080/pay -H 'Authorization: Bearer acct_1' -H 'Idempotency-Key: k1' -d amount=5
//! ```
//!
//! The handler counts its runs, which `GET /count` gives. Query parameters make it sleep (`sleep_ms=N`), panic
//! (`panic=1`), answer with a status (`status=N`), with N bytes (`resp_bytes=N`) or with N slow lines (`stream=N`),
//! add headers (`cookies=1`, `links=1`), or mark its response as not done (`not_done=1`). With `gate=N` it waits
//! until `PUT /gate/N`, or a higher number, lets it go on.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Query};
use axum::middleware::map_request;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, put};
use clap::Parser;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_TYPE, LINK, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use onceward_examples::{identity, server, stores};
use onceward_server::{Idempotency, Mark, Policy};
use tokio::sync::watch;
use tower::BoxError;

static RUNS: AtomicU64 = AtomicU64::new(0);
static GATE: LazyLock<watch::Sender<u64>> = LazyLock::new(Default::default);

#[derive(Parser)]
#[command(about = "A server for trying the layer from outside")]
struct Options {
    #[arg(long)]
    port: u16,
    /// `memory`, a store's URL, or `none` for no layer
    #[arg(long)]
    store: String,
    #[arg(long)]
    lease_ms: Option<u64>,
    #[arg(long)]
    retention_ms: Option<u64>,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let idempotency = if options.store == "none" { None } else { Some(open(&options).await?) };
    let pay = |path: &str, mut policy: Policy| {
        if let Some(retention) = options.retention_ms {
            policy = policy.retention(Duration::from_millis(retention));
        }
        let router = Router::new().route(path, any(pay));
        Ok::<_, BoxError>(match &idempotency {
            Some(idempotency) => router.route_layer(idempotency.layer_with(policy)?),
            None => router,
        })
    };
    let plain = pay("/pay", Policy::plain())?;
    let app = Router::new()
        .nest("/a", plain.clone())
        .nest("/b", plain.clone())
        .merge(plain)
        .merge(pay(
            "/pay2",
            Policy::plain().not_done([StatusCode::UNAUTHORIZED, StatusCode::TOO_MANY_REQUESTS]),
        )?)
        .merge(pay("/again/pay", Policy::resumable())?)
        .layer(DefaultBodyLimit::disable())
        .layer(map_request(identity::authenticate))
        .route("/gate/{number}", put(async |Path(number)| _ = GATE.send_replace(number)))
        .route("/count", get(async || RUNS.load(SeqCst).to_string()));
    Ok(server::serve(options.port, app).await?)
}

async fn open(options: &Options) -> Result<Idempotency, BoxError> {
    let mut builder = Idempotency::builder(stores::open(&options.store).await?, identity::scope());
    if let Some(lease) = options.lease_ms {
        builder = builder.lease(Duration::from_millis(lease));
    }
    if let Some(retention @ ..5000) = options.retention_ms {
        builder = builder.reaper_interval(Duration::from_millis(retention));
    }
    Ok(builder.build()?)
}

async fn pay(Query(query): Query<HashMap<String, String>>, _body: Bytes) -> Response {
    let counter = RUNS.fetch_add(1, SeqCst) + 1;
    let number = |name: &str| query.get(name)?.parse::<u64>().ok();
    let is_set = |name| number(name) == Some(1);
    if let Some(millis) = number("sleep_ms") {
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
    if let Some(gate) = number("gate") {
        _ = GATE.subscribe().wait_for(|open| *open >= gate).await;
    }
    assert!(!is_set("panic"), "the request asked for a panic");

    let mut response = if let Some(lines) = number("stream") {
        let lines = stream::iter(0..lines).then(move |line| async move {
            tokio::time::sleep(Duration::from_millis(if line == 0 { 0 } else { 50 })).await;
            Ok::<_, Infallible>(format!("{{\"counter\": {counter}, \"line\": {line}}}\n"))
        });
        Body::from_stream(lines).into_response()
    } else if let Some(length @ ..=0x4000_0000) = number("resp_bytes") {
        let mut bytes = vec![0; length as usize];
        fastrand::fill(&mut bytes);
        bytes.into_response()
    } else {
        let body = format!(
            r#"{{"counter": {counter}, "id": "ch_{counter:020}", "status": "succeeded", "memo": "{:.<115}"}}"#,
            ""
        );
        ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
    };

    let status = number("status")
        .filter(|status| *status >= 200)
        .and_then(|status| StatusCode::from_u16(status.try_into().ok()?).ok());
    *response.status_mut() = status.unwrap_or(StatusCode::CREATED);
    let headers = response.headers_mut();
    if is_set("cookies") {
        headers.append(SET_COOKIE, HeaderValue::from_static("session=1"));
        headers.append(SET_COOKIE, HeaderValue::from_static("theme=dark"));
    }
    if is_set("links") {
        headers.append(LINK, HeaderValue::from_static("</a>"));
        headers.append(LINK, HeaderValue::from_static("</b>"));
        headers.extend(
            HeaderValue::from_bytes(b"caf\xE9")
                .map(|value| (http::HeaderName::from_static("x-latin1"), value)),
        );
    }
    if is_set("not_done") { Mark::NotDone.on(response) } else { response }
}
