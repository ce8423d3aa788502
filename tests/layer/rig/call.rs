use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue, Method, Request};

/// The identity that authentication would have set.
#[derive(Clone)]
pub(crate) struct Account(pub(crate) String);

/// What the handler does for one request. It travels as an extension, so the fingerprint does not see it.
#[derive(Clone)]
pub(super) struct Script(pub(super) Arc<Mutex<Option<BoxFuture<'static, Response>>>>);

pub(crate) struct Call(pub(crate) Request<Body>);

/// `POST /charges` by the account `acct`, without a key.
pub(crate) fn keyless() -> Call {
    Call(Request::post("/charges").body(Body::empty()).unwrap()).account("acct")
}

pub(crate) fn post(key: impl AsRef<[u8]>) -> Call {
    keyless().header("idempotency-key", key)
}

impl Call {
    pub(crate) fn method(mut self, method: Method) -> Self {
        *self.0.method_mut() = method;
        self
    }

    pub(crate) fn to(mut self, target: &str) -> Self {
        *self.0.uri_mut() = target.parse().unwrap();
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).unwrap();
        self.0.headers_mut().append(HeaderName::from_static(name), value);
        self
    }

    pub(crate) fn body(mut self, body: impl Into<Body>) -> Self {
        *self.0.body_mut() = body.into();
        self
    }

    pub(crate) fn json(self, body: impl Into<Body>) -> Self {
        self.header("content-type", "application/json").body(body)
    }

    pub(crate) fn form(self, body: impl Into<Body>) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").body(body)
    }

    pub(crate) fn account(mut self, id: &str) -> Self {
        self.0.extensions_mut().insert(Account(id.into()));
        self
    }

    pub(crate) fn anonymous(mut self) -> Self {
        self.0.extensions_mut().remove::<Account>();
        self
    }

    /// If this request reaches the handler, the handler gives this response.
    pub(crate) fn answered(self, response: impl IntoResponse) -> Self {
        self.handled(std::future::ready(response.into_response()))
    }

    pub(crate) fn panicking(self) -> Self {
        self.handled(async { panic!("the test asked for a panic") })
    }

    pub(crate) fn handled(mut self, handler: impl Future<Output = Response> + Send + 'static) -> Self {
        self.0.extensions_mut().insert(Script(Arc::new(Mutex::new(Some(handler.boxed())))));
        self
    }
}
