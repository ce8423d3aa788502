use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use tower::BoxError;

/// A response, read to its end.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trailers: Option<HeaderMap>,
}

impl Answer {
    pub(crate) async fn read(response: Response<impl http_body::Body<Error: Into<BoxError>>>) -> Self {
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(Into::into).unwrap();
        let trailers = body.trailers().cloned();
        Self { status: head.status, headers: head.headers, body: body.to_bytes(), trailers }
    }

    /// The status, then the problem, the outcome and `replayed` where there are any: `201 final replayed`.
    pub(crate) fn gist(&self) -> String {
        let replayed =
            self.header("idempotent-replayed").map(|flag| if flag == "true" { "replayed" } else { flag });
        let words = [self.header("idempotency-problem"), self.header("idempotency-outcome"), replayed];
        std::iter::once(self.status.as_str()).chain(words.into_iter().flatten()).collect::<Vec<_>>().join(" ")
    }

    /// Checks the gist, and that `X-Should-Retry` agrees with it.
    #[track_caller]
    pub(crate) fn is(self, gist: &str) -> Self {
        assert_eq!(self.gist(), gist, "{:?}", self.body.slice(..self.body.len().min(400)));
        let retried =
            ["not-done", "pending", "body-unreadable", "in-progress", "store-unavailable", "attempt-failed"];
        let should_retry = gist.split(' ').nth(1).map(|word| retried.contains(&word).to_string());
        assert_eq!(self.header("x-should-retry"), should_retry.as_deref(), "after {gist}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, body: &str) -> Self {
        assert_eq!(self.body, body);
        self
    }

    /// Checks that a problem's detail holds these words.
    #[track_caller]
    pub(crate) fn explains(self, words: &str) -> Self {
        let detail = self.json()["detail"].take();
        assert!(detail.as_str().unwrap().contains(words), "{detail} lacks {words:?}");
        self
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}
