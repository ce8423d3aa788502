//! Who gets in, and what a browser may do with the answer.

use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::BoxFuture;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use sha2::{Digest, Sha256};

use super::failure::Failure;
use super::page::STYLE;

pub(super) type Authorize =
    Arc<dyn Fn(Parts) -> BoxFuture<'static, Result<Operator, Response>> + Send + Sync>;

/// No script, no frame, no fetch: only the page's own style sheet and forms.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = STANDARD.encode(Sha256::digest(STYLE));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; img-src data:; form-action 'self'; \
         frame-ancestors 'none'; base-uri 'none'"
    )
});

/// A person whom a [`Console`](super::Console)'s authorizer has let in.
#[derive(Debug, Clone)]
pub struct Operator {
    pub(super) name: String,
    pub(super) resolves: bool,
    pub(super) reads_bodies: bool,
}

impl Operator {
    /// One who may look at records, without their bodies. The name is recorded with whatever they resolve.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), resolves: false, reads_bodies: false }
    }

    /// Whether they may resolve records.
    #[must_use]
    pub fn may_resolve(self, resolves: bool) -> Self {
        Self { resolves, ..self }
    }

    /// Whether they may read the headers and bodies of stored responses, and the outputs of steps.
    #[must_use]
    pub fn may_read_bodies(self, reads_bodies: bool) -> Self {
        Self { reads_bodies, ..self }
    }
}

pub(super) async fn admit(State(authorize): State<Authorize>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    if !head.method.is_safe() && !is_same_origin(&head) {
        return Failure::new(StatusCode::FORBIDDEN, "The console takes no writes from another site.")
            .into_response();
    }
    match authorize(head.clone()).await {
        Ok(operator) => head.extensions.insert(operator),
        Err(refusal) => return refusal,
    };
    let response = next.run(Request::from_parts(head, body)).await;
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Under `no-referrer`, the console's own forms would send `Origin: null`.
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, response).into_response()
}

/// Browsers send `Sec-Fetch-Site` to HTTPS and loopback, and `Origin` with every write. What sends neither is no
/// browser, and so holds nobody's cookies but its own.
fn is_same_origin(request: &Parts) -> bool {
    if let Some(site) = request.headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = request.headers.get(ORIGIN) else { return true };
    let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    let host = request.headers.get(HOST).map(HeaderValue::as_bytes);
    let host = host.or(request.uri.authority().map(|authority| authority.as_str().as_bytes()));
    origin.zip(host).is_some_and(|((_, origin), host)| origin.as_bytes().eq_ignore_ascii_case(host))
}
