//! What a handler's response declares, and what its status is taken to mean where it declares nothing.

use http::response::Parts;
use http::{Response, StatusCode};

use crate::Policy;
use crate::engine::lifecycle::Report;

/// What a handler knows about its response and a status cannot prove.
///
/// In axum, put it into the response's tuple. Elsewhere, use [`on`](Self::on).
///
/// ```
/// use axum::{http::StatusCode, response::IntoResponse};
/// use onceward_server::Mark;
///
/// async fn charge() -> impl IntoResponse {
///     (StatusCode::SERVICE_UNAVAILABLE, Mark::NotDone, "the ledger is closed for the night")
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// Nothing happened. The key is released, and a retry runs the handler again.
    NotDone,
    /// This is the result, even if its status is 408, 429 or 5xx.
    Final,
    /// The work may have happened. The record is parked.
    Unknown,
    /// The response must not be stored. A retry is answered `response-not-stored`. It combines with the others.
    Secret,
}

/// Kept apart from the other marks, so that a response can have both.
#[derive(Clone)]
struct Secret;

/// On a response that says the route cannot work. The handler has not run.
#[derive(Clone)]
pub(crate) struct Miswired(pub(crate) &'static str);

impl Mark {
    /// Marks a response.
    pub fn on<B>(self, mut response: Response<B>) -> Response<B> {
        self.insert_into(response.extensions_mut());
        response
    }

    pub(in crate::layer) fn insert_into(self, extensions: &mut http::Extensions) {
        match self {
            Self::Secret => _ = extensions.insert(Secret),
            mark => _ = extensions.insert(mark),
        }
    }
}

/// Marks are taken off, so that they mean nothing to another layer that passes this response on.
pub(in crate::layer) fn take_secret(response: &mut Parts) -> bool {
    let as_extension = response.extensions.get() == Some(&Mark::Secret);
    response.extensions.remove::<Secret>().is_some() || as_extension
}

pub(super) fn take_report(policy: &Policy, resumable: bool, response: &mut Parts) -> Report {
    report(policy, resumable, response.status, response.extensions.remove())
}

pub(in crate::layer) fn report_of<B>(policy: &Policy, response: &Response<B>) -> Report {
    report(policy, policy.terms.resumable, response.status(), response.extensions().get().copied())
}

fn report(policy: &Policy, resumable: bool, status: StatusCode, mark: Option<Mark>) -> Report {
    match mark {
        Some(Mark::NotDone) => Report::NotDone,
        Some(Mark::Final) => Report::Final,
        Some(Mark::Unknown) => Report::Unknown,
        _ if policy.not_done.contains(&status) => Report::NotDone,
        _ if policy.only_success_is_final && !status.is_success() => Report::Failure,
        _ => match status {
            StatusCode::REQUEST_TIMEOUT => Report::Failure,
            StatusCode::TOO_MANY_REQUESTS if resumable => Report::Failure,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Report::Denied,
            _ if status.as_u16() >= 500 => Report::Failure,
            _ => Report::Final,
        },
    }
}
