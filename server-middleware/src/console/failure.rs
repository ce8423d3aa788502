use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

use super::api::reply;
use crate::ResolveError;
use crate::engine::describe;
use crate::store::{StoreError, StoreErrorKind};

/// Why the console did not do as it was asked, in words for the operator.
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(super) fn malformed(error: impl std::error::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("The request is malformed: {error}."))
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        if error.kind() == StoreErrorKind::Invalid {
            return Self::new(
                StatusCode::BAD_REQUEST,
                format!("Could not ask the store: {}.", describe(&error)),
            );
        }
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("Could not read the store: {}.", describe(&error)))
    }
}

impl From<ResolveError> for Failure {
    fn from(error: ResolveError) -> Self {
        let status = match &error {
            ResolveError::NotInDoubt(_) | ResolveError::Changed => StatusCode::CONFLICT,
            ResolveError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            ResolveError::Store(error) => {
                let message = format!(
                    "The resolution may or may not have been written, so look at the record again: {}.",
                    describe(error)
                );
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, message);
            }
        };
        Self::new(status, format!("Not resolved: {error}."))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, reply(&json!({ "error": self.message }))).into_response()
    }
}
