//! Repair on read: a route for callers to poll.

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State as With};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use onceward_protocol::{InvalidKey, Key, ProblemCode};
use serde::Deserialize;
use serde_json::json;

use crate::{Idempotency, Problem};

impl Idempotency {
    /// A router whose `GET /{key}` tells a caller where its own operation stands. Nest it inside authentication.
    ///
    /// The answer is `{"key", "state", "outcome", "status"}`, where `status` is the stored response's. A key with no
    /// record gets 404 and a `null` outcome, which proves nothing: its request may still be on its way. Asking about
    /// an abandoned operation [wakes](Self::wake) the completer for it.
    pub fn status_routes<S>(&self) -> Router<S> {
        Router::new().route("/{*idempotency_key}", get(status)).with_state(self.clone())
    }
}

/// By name, since the path that the router is nested under may have parameters of its own.
#[derive(Deserialize)]
struct Named {
    idempotency_key: String,
}

type Asked = Result<Path<Named>, PathRejection>;

async fn status(With(idempotency): With<Idempotency>, key: Asked, request: Parts) -> Response {
    let mut response = match answer(&idempotency, key, &request).await {
        Ok((status, body)) => {
            (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
        }
        Err(problem) => idempotency.front.refuse::<axum::body::Body>(problem).into_response(),
    };
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn answer(
    idempotency: &Idempotency,
    key: Asked,
    request: &Parts,
) -> Result<(StatusCode, serde_json::Value), Problem> {
    let invalid =
        |why: InvalidKey| Problem::with_detail(ProblemCode::KeyInvalid, format!("Cannot look it up: {why}."));
    let key = &key.map_err(|_| invalid(InvalidKey::NotPrintable))?.0.idempotency_key;
    Key::new(key).map_err(invalid)?;
    let scope = idempotency.front.scope_of(request)?;
    let Some(record) = idempotency.lookup(&scope, key).await.map_err(|_| ProblemCode::StoreUnavailable)?
    else {
        return Ok((
            StatusCode::NOT_FOUND,
            json!({ "key": key, "state": null, "outcome": null, "status": null }),
        ));
    };
    // The answer is true whether or not the completer hears of it.
    _ = idempotency.wake(&record).await;
    let (state, status) = (record.state, record.status.map(|status| status.as_u16()));
    Ok((
        StatusCode::OK,
        json!({ "key": key, "state": state.as_str(), "outcome": state.outcome().as_str(), "status": status }),
    ))
}
