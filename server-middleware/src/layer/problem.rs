//! The answers that the layer makes itself.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use onceward_protocol::{Outcome, ProblemCode, header};
use serde_json::json;

use super::{Body, Front};

pub(crate) type Render = Arc<dyn Fn(&Problem) -> Response<Bytes> + Send + Sync>;

/// An answer that the layer makes itself, as given to [`render_problems`](crate::Builder::render_problems).
#[derive(Debug, Clone)]
pub struct Problem {
    code: ProblemCode,
    detail: Cow<'static, str>,
    retry_after: Duration,
    original: Option<(StatusCode, Outcome)>,
    may_be_claimed: bool,
}

impl Problem {
    /// Which problem it is. The code also gives the status and the title.
    pub fn code(&self) -> ProblemCode {
        self.code
    }

    /// What happened, and what the caller should do.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// What it proves about the work. A refusal proves only that this request did nothing, and has none.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.code {
            ProblemCode::AttemptFailed => Some(Outcome::Pending),
            ProblemCode::StoreUnavailable if self.may_be_claimed => Some(Outcome::Pending),
            ProblemCode::OutcomeUnknown => Some(Outcome::Unknown),
            _ => self.original.map(|(_, outcome)| outcome),
        }
    }

    /// The status of the response that was not stored.
    pub fn original_status(&self) -> Option<StatusCode> {
        self.original.map(|(status, _)| status)
    }

    /// The default rendering: `application/problem+json`.
    pub fn to_response(&self) -> Response<Bytes> {
        let (code, status) = (self.code.as_str(), self.code.status());
        let mut body = json!({
            "type": format!("urn:onceward:problem:{code}"),
            "title": self.code.title(),
            "status": status.as_u16(),
            "detail": self.detail,
            "code": code,
            // Stripe's Node SDK takes any body without this for a success.
            "error": { "type": "idempotency_error", "code": code, "message": self.detail },
        });
        if let Some((status, outcome)) = self.original {
            (body["original_status"], body["original_outcome"]) =
                (status.as_u16().into(), outcome.as_str().into());
        }
        let mut response = Response::new(body.to_string().into());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        response
    }

    pub(crate) fn with_detail(code: ProblemCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self {
            code,
            detail: detail.into(),
            retry_after: Duration::ZERO,
            original: None,
            may_be_claimed: false,
        }
    }

    pub(crate) fn in_progress(retry_after: Duration) -> Self {
        Self { retry_after, ..ProblemCode::InProgress.into() }
    }

    /// The store's answer was lost. If the claim landed and is never released, the completer does the work.
    pub(crate) fn claim_in_doubt() -> Self {
        let detail = "The store's answer was lost, so this request may yet be carried out. \
                      Send it again with the same key.";
        Self { may_be_claimed: true, ..Self::with_detail(ProblemCode::StoreUnavailable, detail) }
    }

    pub(crate) fn not_stored(status: StatusCode, outcome: Outcome) -> Self {
        Self { original: Some((status, outcome)), ..ProblemCode::ResponseNotStored.into() }
    }

    /// Adds the headers that no rendering may leave out.
    pub(crate) fn stamp(&self, headers: &mut HeaderMap) {
        headers.insert(header::PROBLEM, HeaderValue::from_static(self.code.as_str()));
        headers.insert(header::SHOULD_RETRY, flag(self.code.should_retry()));
        if let Some(outcome) = self.outcome() {
            headers.insert(header::OUTCOME, HeaderValue::from_static(outcome.as_str()));
        }
        if matches!(self.code, ProblemCode::InProgress | ProblemCode::StoreUnavailable) {
            headers.insert(RETRY_AFTER, (self.retry_after.as_secs() + 1).into());
        }
    }
}

impl From<ProblemCode> for Problem {
    fn from(code: ProblemCode) -> Self {
        use ProblemCode::*;
        let detail = match code {
            BodyUnreadable => {
                "The request body did not arrive whole, and nothing was done. Send the request again."
            }
            GrpcUnsupported => {
                "gRPC reports errors with status 200, which would be stored as successes. Protect this service with onceward's consumer instead of its layer."
            }
            KeyReused => {
                "This key belongs to a request with another method, target or body. Send that request unchanged, or use a new key for a new operation."
            }
            InProgress => {
                "Another request with this key has not finished. Wait for Retry-After, then send the same request again."
            }
            KeyExpired => {
                "This key is older than the server remembers, so an earlier attempt may have run. Find out whether it did before starting a new operation."
            }
            StoreUnavailable => {
                "This attempt did nothing. Wait for Retry-After, then send the same request again."
            }
            ScopeMissing => {
                "The server could not tell whose request this is, and did nothing. Authenticate, or report this to the API's operator."
            }
            AttemptFailed => {
                "The operation is unfinished, and may still complete. Send the same request again, with the same key."
            }
            OutcomeUnknown => {
                "The operation may have taken effect, and will not be run again. Do not retry under a new key: give this key to the API's operator."
            }
            ResponseNotStored => {
                "The operation has run, but its response was secret, too large or erased. Do not retry under a new key: read the resource instead."
            }
            _ => "This attempt did nothing. Report this to the API's operator, whose log names the cause.",
        };
        Self::with_detail(code, detail)
    }
}

pub(super) fn flag(value: bool) -> HeaderValue {
    if value {
        const { HeaderValue::from_static("true") }
    } else {
        const { HeaderValue::from_static("false") }
    }
}

impl Front {
    pub(crate) fn refuse<B>(&self, problem: impl Into<Problem>) -> Response<Body<B>> {
        let problem = problem.into();
        self.engine.signals.problem(problem.code);
        let mut response =
            self.render.as_ref().map_or_else(|| problem.to_response(), |render| render(&problem));
        problem.stamp(response.headers_mut());
        response.map(|body| Body::whole(body, None))
    }
}
