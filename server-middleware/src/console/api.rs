//! The JSON endpoints.

use axum::body::Bytes;
use axum::extract::{Extension, State};
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{StatusCode, Uri};
use serde::Serialize;

use super::Operator;
use super::decision::Decision;
use super::desk::{Address, Desk, Place, query};
use super::failure::Failure;

type Answer = Result<Response, Failure>;

pub(super) async fn overview(State(desk): State<Desk>) -> Response {
    reply(&desk.overview().await)
}

pub(super) async fn records(
    State(desk): State<Desk>,
    Extension(who): Extension<Operator>,
    uri: Uri,
) -> Answer {
    Ok(reply(&desk.records(&who, &query::<Place>(&uri)?).await?))
}

pub(super) async fn record(
    State(desk): State<Desk>,
    Extension(who): Extension<Operator>,
    uri: Uri,
) -> Answer {
    Ok(reply(&desk.record(&who, &query::<Address>(&uri)?).await?))
}

pub(super) async fn resolve(
    State(desk): State<Desk>,
    Extension(who): Extension<Operator>,
    uri: Uri,
    body: Bytes,
) -> Answer {
    let decision = Decision::from_json(&body).map_err(Failure::malformed)?;
    desk.resolve(&who, &query(&uri)?, decision).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) fn reply(data: &impl Serialize) -> Response {
    let json = serde_json::to_vec(data).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    json.map(|json| ([(CONTENT_TYPE, "application/json")], json)).into_response()
}
