use std::fmt;

use http::StatusCode;

macro_rules! problem_codes {
    ($($name:ident $code:literal $status:ident $retry:literal $title:literal,)*) => {
        /// Names an answer that the layer made itself, as given in `Idempotency-Problem`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ProblemCode {
            $(#[doc = $title] $name,)*
        }

        impl ProblemCode {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The header's value.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$name => $code,)* }
            }

            /// The answer's status.
            pub const fn status(self) -> StatusCode {
                match self { $(Self::$name => StatusCode::$status,)* }
            }

            /// Whether sending the request again can change the answer.
            pub const fn should_retry(self) -> bool {
                match self { $(Self::$name => $retry,)* }
            }

            /// A short summary, the same for every answer with this code.
            pub const fn title(self) -> &'static str {
                match self { $(Self::$name => $title,)* }
            }
        }
    };
}

problem_codes! {
    KeyMissing "key-missing" BAD_REQUEST false "The request has no idempotency key",
    KeyInvalid "key-invalid" BAD_REQUEST false "The idempotency key is not valid",
    BodyUnreadable "body-unreadable" BAD_REQUEST true "The request body broke off",
    BodyTooLarge "body-too-large" PAYLOAD_TOO_LARGE false "The request body is too large",
    GrpcUnsupported "grpc-unsupported" UNSUPPORTED_MEDIA_TYPE false "This layer does not serve gRPC",
    KeyReused "key-reused" UNPROCESSABLE_ENTITY false "The key was used for another request",
    InProgress "in-progress" CONFLICT true "A request with this key is in progress",
    KeyExpired "key-expired" PRECONDITION_FAILED false "The key is older than its record is kept",
    StoreUnavailable "store-unavailable" SERVICE_UNAVAILABLE true "The idempotency store is unavailable",
    ScopeMissing "scope-missing" INTERNAL_SERVER_ERROR false "The request has no identity",
    AttemptFailed "attempt-failed" SERVICE_UNAVAILABLE true "The attempt did not finish",
    OutcomeUnknown "outcome-unknown" INTERNAL_SERVER_ERROR false "The outcome is unknown",
    ResponseNotStored "response-not-stored" INTERNAL_SERVER_ERROR false "The response was not stored",
    Misconfigured "misconfigured" INTERNAL_SERVER_ERROR false "The route is set up wrongly",
}

impl ProblemCode {
    /// Reads a header's value, in any case.
    pub fn parse(value: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| value.trim_ascii().eq_ignore_ascii_case(it.as_str().as_bytes()))
    }
}

impl fmt::Display for ProblemCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
