//! What a caller got.

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use tower::BoxError;

/// A response, read to its end.
#[derive(Debug)]
pub struct Answer {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// Its trailers.
    pub trailers: Option<HeaderMap>,
}

impl Answer {
    /// Reads the body and the trailers.
    pub async fn read(response: Response<impl http_body::Body<Error: Into<BoxError>>>) -> Self {
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(Into::into).unwrap();
        let trailers = body.trailers().cloned();
        Self { status: head.status, headers: head.headers, body: body.to_bytes(), trailers }
    }

    /// The status, then the problem, the outcome and `replayed` where there are any: `201 final replayed`.
    pub fn gist(&self) -> String {
        let replayed =
            self.header("idempotent-replayed").map(|flag| if flag == "true" { "replayed" } else { flag });
        let words = [self.header("idempotency-problem"), self.header("idempotency-outcome"), replayed];
        std::iter::once(self.status.as_str()).chain(words.into_iter().flatten()).collect::<Vec<_>>().join(" ")
    }

    /// Checks the gist, and that `X-Should-Retry` agrees with it.
    #[track_caller]
    pub fn is(self, gist: &str) -> Self {
        assert_eq!(self.gist(), gist, "{:?}", self.body.slice(..self.body.len().min(400)));
        let retried =
            ["not-done", "pending", "body-unreadable", "in-progress", "store-unavailable", "attempt-failed"];
        let should_retry = gist.split(' ').nth(1).map(|word| retried.contains(&word).to_string());
        assert_eq!(self.header("x-should-retry"), should_retry.as_deref(), "after {gist}");
        self
    }

    /// Checks the body.
    #[track_caller]
    pub fn says(self, body: &str) -> Self {
        assert_eq!(self.body, body);
        self
    }

    /// Checks that a problem's detail holds these words.
    #[track_caller]
    pub fn explains(self, words: &str) -> Self {
        let detail = self.json()["detail"].take();
        assert!(detail.as_str().unwrap().contains(words), "{detail} lacks {words:?}");
        self
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The body, as text.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// The body, parsed.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}
