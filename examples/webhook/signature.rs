//! Checks a symmetric Standard Webhooks signature: HMAC-SHA256 over `ID.TIMESTAMP.BODY`.

use std::time::SystemTime;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use sha2::Sha256;
use tower::BoxError;

/// How far a delivery's timestamp may be from this clock, in seconds.
const TOLERANCE: u64 = 300;

/// Who signed a request. Event ids are unique only within one sender.
#[derive(Clone)]
pub(crate) struct Sender(pub(crate) &'static str);

#[derive(Clone)]
pub(crate) struct Secret(Hmac<Sha256>);

impl Secret {
    pub(crate) fn parse(text: &str) -> Result<Self, BoxError> {
        let key =
            STANDARD.decode(text.trim().trim_start_matches("whsec_")).ok().filter(|key| key.len() >= 24);
        Ok(Self(Hmac::new_from_slice(
            &key.ok_or("the secret must be whsec_ and 24 or more bytes in base64")?,
        )?))
    }

    fn signed(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        let [id, timestamp, signatures] = ["webhook-id", "webhook-timestamp", "webhook-signature"]
            .map(|name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let is_fresh = timestamp.parse().is_ok_and(|sent| now.abs_diff(sent) <= TOLERANCE);
        let mac = self.0.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        // A sender that is changing its secret signs with both.
        let mut signatures =
            signatures.split(' ').filter_map(|it| STANDARD.decode(it.strip_prefix("v1,")?).ok());
        is_fresh && signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok())
    }
}

pub(crate) async fn verify(
    State(secret): State<Secret>,
    mut head: Parts,
    body: Bytes,
    next: Next,
) -> Result<Response, (StatusCode, &'static str)> {
    if !secret.signed(&head.headers, &body) {
        return Err((
            StatusCode::UNAUTHORIZED,
            "the signature is missing, wrong or more than five minutes old",
        ));
    }
    head.extensions.insert(Sender("payments"));
    Ok(next.run(Request::from_parts(head, body.into())).await)
}
