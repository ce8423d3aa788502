use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::BodyExt;

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Reply {
    pub(crate) async fn read<B>(response: Response<B>) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: std::fmt::Debug>,
    {
        let (head, body) = response.into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Self { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// The status, then the problem or else the outcome, then whether it is a replay: `201 final replayed`.
    pub(crate) fn gist(&self) -> String {
        let header = |name| self.headers.get(name).map(|value| value.to_str().unwrap());
        let meaning =
            header("idempotency-problem").or(header("idempotency-outcome")).unwrap_or("unprotected");
        format!("{} {meaning}{}", self.status, header("idempotent-replayed").map_or("", |_| " replayed"))
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
