//! What makes our types axum's: extractors and responses.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, IntoResponseParts, Response, ResponseParts};
use http::request::Parts;
use onceward_protocol::ProblemCode;

use super::response::Miswired;
use crate::{Mark, Operation, Problem, StepError};

/// Why a handler could not be given its operation. The handler does not run, and the key is released.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct NoOperation(&'static str);

impl<S: Sync> FromRequestParts<S> for Operation {
    type Rejection = NoOperation;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, NoOperation> {
        let detail =
            "steps need an unsafe method and a layer with Policy::resumable(), and are extracted once";
        Self::take(&mut request.extensions).ok_or(NoOperation(detail))
    }
}

#[cfg(feature = "postgres")]
impl<S: Sync> FromRequestParts<S> for crate::PgOperation {
    type Rejection = NoOperation;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, NoOperation> {
        let operation = Operation::from_request_parts(request, state).await?;
        operation
            .postgres()
            .map_err(|_| NoOperation("atomic steps need a PostgresStore, or shards split by scope"))
    }
}

impl IntoResponse for NoOperation {
    fn into_response(self) -> Response {
        tracing::error!("{self}");
        let mut response = render(Problem::with_detail(ProblemCode::Misconfigured, self.0));
        response.extensions_mut().insert(Miswired(self.0));
        response
    }
}

/// The layer knows of the failure already, and puts the fitting answer in this one's place.
impl IntoResponse for StepError {
    fn into_response(self) -> Response {
        render(ProblemCode::AttemptFailed.into())
    }
}

fn render(problem: Problem) -> Response {
    let mut response = problem.to_response().map(Into::into);
    problem.stamp(response.headers_mut());
    response
}

impl IntoResponseParts for Mark {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        self.insert_into(parts.extensions_mut());
        Ok(parts)
    }
}
