use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};
use onceward_protocol::{Key, ProblemCode, header};
use serde::de::DeserializeOwned;

/// A response whose body has been read to its end.
#[derive(Clone)]
pub struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) key: Option<Key>,
    pub(crate) stand_in: Option<StandIn>,
    pub(crate) from_journal: bool,
    /// A write was [refused](crate::Verdict::Refused), which says nothing of other attempts under its key.
    pub(crate) refused: bool,
}

/// Marks a response that says "this was done earlier" in place of repeating the original.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StandIn {
    /// The status on the wire, such as GoCardless's 409.
    pub wire_status: StatusCode,
    /// The id of what the earlier attempt made, if the API names it.
    pub resource: Option<String>,
}

/// A final response with a 4xx or 5xx status.
#[derive(Debug, thiserror::Error)]
#[error("the API answered {}", .0.status)]
pub struct StatusError(pub Box<Response>);

impl Response {
    /// Makes a response, to [resolve](crate::Client::resolve) an entry with or to test a profile.
    pub fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        let (headers, body) = (HeaderMap::new(), body.into());
        Self { status, headers, body, key: None, stand_in: None, from_journal: false, refused: false }
    }

    /// The status. For a [stand-in](Self::stand_in) it is the original's, so that done never reads as failed.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers. A result read from the journal has no cookies or other secret headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The headers, to change.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    /// The body.
    pub fn bytes(&self) -> &Bytes {
        &self.body
    }

    /// The body as UTF-8, with anything else replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// Parses the body. An error here does not undo the operation.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    /// Turns a 4xx or 5xx into an error.
    pub fn error_for_status(self) -> Result<Self, StatusError> {
        let failed = self.status.is_client_error() || self.status.is_server_error();
        if failed { Err(StatusError(Box::new(self))) } else { Ok(self) }
    }

    /// The operation's key. A read has none.
    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    /// Whether the API says that an earlier attempt produced this response.
    pub fn is_replayed(&self) -> bool {
        self.flag(&header::REPLAYED) == Some(true)
    }

    /// Whether this is the kept result of a named operation.
    pub fn is_from_journal(&self) -> bool {
        self.from_journal
    }

    /// Present when the work was done earlier and the body is only the API's note of that.
    pub fn stand_in(&self) -> Option<&StandIn> {
        self.stand_in.as_ref()
    }

    /// The code of an answer that the server's idempotency layer made itself.
    pub fn problem(&self) -> Option<ProblemCode> {
        ProblemCode::parse(self.headers.get(header::PROBLEM)?.as_bytes())
    }

    pub(crate) fn flag(&self, name: &HeaderName) -> Option<bool> {
        self.headers.get(name)?.to_str().ok()?.trim().to_ascii_lowercase().parse().ok()
    }
}

impl From<Response> for http::Response<Bytes> {
    /// The [`Key`] and any [`StandIn`] go into the extensions.
    fn from(ours: Response) -> Self {
        let mut response = http::Response::new(ours.body);
        *response.status_mut() = ours.status;
        *response.headers_mut() = ours.headers;
        if let Some(key) = ours.key {
            response.extensions_mut().insert(key);
        }
        if let Some(stand_in) = ours.stand_in {
            response.extensions_mut().insert(stand_in);
        }
        response
    }
}

impl From<Response> for reqwest::Response {
    fn from(ours: Response) -> Self {
        http::Response::from(ours).into()
    }
}

/// Leaves out the headers and the body, because errors that hold a response end up in logs.
impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("key", &self.key)
            .field("problem", &self.problem())
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}
