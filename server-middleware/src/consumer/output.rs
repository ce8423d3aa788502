//! A handler's output is stored as a JSON response, so that operators read and resolve it like any other.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::reply::{self, Stored};

pub(super) const MAX_BYTES: usize = 8 << 20;

pub(super) fn encode(output: &impl Serialize) -> Bytes {
    match serde_json::to_vec(output) {
        Ok(json) if json.len() <= MAX_BYTES => reply::encode(StatusCode::OK, &json_headers(), &json, None),
        _ => {
            tracing::warn!(
                "the output is above 8 MiB or does not serialize to JSON, so a replay will lack it"
            );
            reply::status_only(StatusCode::OK)
        }
    }
}

pub(super) fn decode<T: DeserializeOwned>(stored: &Bytes) -> Option<T> {
    let Ok(Stored::Whole(reply)) = reply::decode(stored) else { return None };
    serde_json::from_slice(reply.response.body()).ok()
}

pub(super) fn json_headers() -> HeaderMap {
    HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))])
}
