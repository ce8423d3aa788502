//! Handlers that do next to nothing, so that the layer is what is measured.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::FromRequestParts;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::stream;

use crate::payment::receipt;

type Count = State<Arc<AtomicUsize>>;

/// The routes that go behind a layer, and the one that says how often they ran.
pub(super) fn routes() -> (Router, Router) {
    let count = Arc::new(AtomicUsize::new(0));
    let handlers = Router::new()
        .route("/pay", post(pay))
        .route("/slow/{millis}", post(slow))
        .route("/failing/{times}", post(failing))
        .route("/stream/{chunks}", post(streamed))
        .layer(DefaultBodyLimit::disable());
    let counter = Router::new().route("/count", get(async |count: Count| count.load(Relaxed).to_string()));
    (handlers.with_state(count.clone()), counter.with_state(count))
}

/// The receipt for a request's key.
struct Receipt(Vec<u8>);

impl<S: Sync> FromRequestParts<S> for Receipt {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(receipt(parts.headers.get("idempotency-key").map_or(&[], HeaderValue::as_bytes))))
    }
}

async fn pay(count: Count, Receipt(receipt): Receipt, _: Bytes) -> Response {
    count.fetch_add(1, Relaxed);
    (StatusCode::CREATED, [(CONTENT_TYPE, HeaderValue::from_static("application/json"))], Body::from(receipt))
        .into_response()
}

async fn slow(count: Count, Path(millis): Path<u64>, receipt: Receipt, body: Bytes) -> Response {
    // On a thread, since tokio's timer would round the wait to a millisecond.
    let _ = tokio::task::spawn_blocking(move || std::thread::sleep(Duration::from_millis(millis))).await;
    pay(count, receipt, body).await
}

/// Answers 500 so many times, and 201 from then on.
async fn failing(count: Count, Path(times): Path<usize>, _: Bytes) -> StatusCode {
    if count.fetch_add(1, Relaxed) < times { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::CREATED }
}

/// Answers with chunks of 4 KiB, and no length.
async fn streamed(count: Count, Path(chunks): Path<usize>, _: Bytes) -> impl IntoResponse {
    count.fetch_add(1, Relaxed);
    let mut chunk = vec![0; 4096];
    fastrand::fill(&mut chunk);
    let chunks = std::iter::repeat_n(Ok::<_, Infallible>(Bytes::from(chunk)), chunks);
    (StatusCode::CREATED, Body::from_stream(stream::iter(chunks)))
}
