use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Request, Response};
use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::routes::Routes;
use super::{Body, request};

/// The service that an [`IdempotencyLayer`](crate::IdempotencyLayer) puts around another.
#[derive(Clone)]
pub struct IdempotencyService<S> {
    pub(super) inner: S,
    pub(super) routes: Arc<Routes>,
}

/// A body that the layer can read, from any task.
pub(super) trait AnyBody: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static {}
impl<B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static> AnyBody for B {}

/// A service that the layer can call, from any task.
pub(super) trait Inner<Q, R>:
    Service<Request<Body<Q>>, Response = Response<R>, Error: Into<BoxError> + Send, Future: Send> + Send + 'static
{
}
impl<S, Q, R> Inner<Q, R> for S where
    S: Service<Request<Body<Q>>, Response = Response<R>, Error: Into<BoxError> + Send, Future: Send>
        + Send
        + 'static
{
}

/// The inner service, which is ready, and the request that it is yet to be given.
pub(super) struct Call<S, Q> {
    pub(super) inner: S,
    pub(super) parts: Box<Parts>,
    pub(super) body: Body<Q>,
}

impl<S: Service<Request<Body<Q>>>, Q> Call<S, Q> {
    pub(super) fn start(mut self) -> S::Future {
        self.inner.call(Request::from_parts(*self.parts, self.body))
    }
}

impl<S, Q, R> Service<Request<Q>> for IdempotencyService<S>
where
    S: Service<Request<Body<Q>>, Response = Response<R>, Error: Into<BoxError> + Send, Future: Send>
        + Clone
        + Send
        + 'static,
    Q: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    R: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, R, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Q>) -> Self::Future {
        if request.method().is_safe() {
            return ResponseFuture {
                kind: Kind::Passed { future: self.inner.call(request.map(Body::passed)) },
            };
        }
        // The service that was readied is the one to call.
        let spare = self.inner.clone();
        let inner = std::mem::replace(&mut self.inner, spare);
        let (parts, body) = request.into_parts();
        let route = self.routes.select(&parts).clone();
        ResponseFuture {
            kind: Kind::Guarded { future: Box::pin(request::serve(route, inner, Box::new(parts), body)) },
        }
    }
}

pin_project! {
    /// The future of an [`IdempotencyService`]. Dropping it does not cancel a handler that holds a key.
    pub struct ResponseFuture<F, R, E> {
        #[pin]
        kind: Kind<F, R, E>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, R, E> {
        Passed { #[pin] future: F },
        Guarded { future: BoxFuture<'static, Result<Response<Body<R>>, E>> },
    }
}

impl<F: Future<Output = Result<Response<R>, E>>, R, E> Future for ResponseFuture<F, R, E> {
    type Output = Result<Response<Body<R>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::Passed { future } => {
                future.poll(cx).map_ok(|response| response.map(Body::passed))
            }
            KindProjection::Guarded { future } => future.as_mut().poll(cx),
        }
    }
}

impl<S: fmt::Debug> fmt::Debug for IdempotencyService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotencyService").field("inner", &self.inner).finish_non_exhaustive()
    }
}
