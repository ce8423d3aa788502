use std::fmt;
use std::sync::Arc;

use http::Method;
use http::request::Parts;
use tower::Layer;

use super::request::original_uri;
use super::{Front, IdempotencyService, Policy};
use crate::InvalidSetting;

/// Runs a request once, however often it is sent. Made by [`Idempotency::layer`](crate::Idempotency::layer).
///
/// # Order
///
/// A replay skips everything inside this layer. So these go **outside** it:
///
/// - authentication, which sets the identity that the [`Scope`](crate::Scope) reads, and authorization;
/// - rate limits, whose 429 would otherwise be stored;
/// - CORS and compression, which depend on each request's own headers;
/// - timeouts, which inside it would cancel a handler halfway.
///
/// In axum, a later call to `layer` is further out. Two of these layers on one route are an error.
#[derive(Clone)]
pub struct IdempotencyLayer(Arc<Routes>);

/// A policy, with all else that a request under it needs.
pub(super) struct Route {
    pub(super) front: Front,
    pub(super) policy: Policy,
}

#[derive(Clone)]
pub(super) struct Routes {
    usual: Arc<Route>,
    overrides: Vec<(Method, matchit::Router<Arc<Route>>)>,
}

impl IdempotencyLayer {
    pub(crate) fn new(front: Front, policy: Policy) -> Self {
        Self(Arc::new(Routes { usual: Route::new(front, policy), overrides: Vec::new() }))
    }

    /// Gives one route another policy. `path` is the full path, under any `nest`, in axum's syntax: `/payments/{id}/refund`.
    pub fn route(mut self, method: Method, path: &str, policy: Policy) -> Result<Self, InvalidSetting> {
        InvalidSetting::unless(!method.is_safe(), "route", "safe methods always pass through")?;
        InvalidSetting::unless(path.starts_with('/'), "route", "the path must start with a slash")?;
        InvalidSetting::unless(!path.contains("/:"), "route", "write a path's parameters as {name}")?;
        let routes = Arc::make_mut(&mut self.0);
        let route = Route::new(routes.usual.front.clone(), policy.checked()?);
        let at = routes.overrides.iter().position(|(known, _)| *known == method).unwrap_or_else(|| {
            routes.overrides.push((method, matchit::Router::new()));
            routes.overrides.len() - 1
        });
        routes.overrides[at].1.insert(path, route).map_err(|error| InvalidSetting::new("route", error))?;
        Ok(self)
    }
}

impl Route {
    fn new(front: Front, policy: Policy) -> Arc<Self> {
        if policy.terms.observed {
            tracing::warn!(
                namespace = front.engine.settings.namespace,
                "a route is in observe mode: its duplicates are counted, and still run"
            );
            front.engine.signals.route_observes();
        }
        Arc::new(Self { front, policy })
    }
}

impl Routes {
    pub(super) fn select(&self, request: &Parts) -> &Arc<Route> {
        let paths = self.overrides.iter().find(|(method, _)| *method == request.method);
        paths
            .and_then(|(_, paths)| paths.at(original_uri(request).path()).ok())
            .map_or(&self.usual, |found| found.value)
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = IdempotencyService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        IdempotencyService { inner, routes: self.0.clone() }
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotencyLayer").field("policy", &self.0.usual.policy).finish_non_exhaustive()
    }
}
