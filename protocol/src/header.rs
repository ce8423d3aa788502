//! The headers of the protocol.

use http::HeaderName;

/// Names an operation. Sent by the caller, and echoed on a handler's responses.
pub const KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// Whole seconds since the first attempt. Sent on retries.
pub const AGE: HeaderName = HeaderName::from_static("idempotency-age");
/// What a response proves: an [`Outcome`](crate::Outcome).
pub const OUTCOME: HeaderName = HeaderName::from_static("idempotency-outcome");
/// Marks an answer that the layer made itself: a [`ProblemCode`](crate::ProblemCode).
pub const PROBLEM: HeaderName = HeaderName::from_static("idempotency-problem");
/// `true` on a response that was stored by an earlier attempt.
pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
/// Whether sending the same request again can change the answer.
pub const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// The request headers that a browser must be allowed to send: give them to `CorsLayer::allow_headers`.
pub const CORS_ALLOW: [HeaderName; 2] = [KEY, AGE];
/// The response headers that a browser must be able to read: give them to `CorsLayer::expose_headers`.
pub const CORS_EXPOSE: [HeaderName; 6] =
    [KEY, OUTCOME, PROBLEM, REPLAYED, SHOULD_RETRY, http::header::RETRY_AFTER];
