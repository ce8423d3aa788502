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
    /// Those with a catch-all come last.
    overrides: Vec<Overrides>,
}

#[derive(Clone)]
struct Overrides {
    method: Method,
    catch_all: bool,
    /// Each with its path as it was given.
    paths: matchit::Router<(String, Arc<Route>)>,
}

impl IdempotencyLayer {
    pub(crate) fn new(front: Front, policy: Policy) -> Self {
        Self(Arc::new(Routes { usual: Route::new(front, policy), overrides: Vec::new() }))
    }

    /// Gives one route another policy. `path` is the full path, under any `nest`, in axum's syntax: `/payments/{id}/refund`.
    ///
    /// `/payments/{id}` does not cover a route of its own at `/payments/batch`, and `/payments/{*rest}` does. Only
    /// a layer that was given to axum's `layer` or `route_layer` can tell; elsewhere, override both.
    pub fn route(mut self, method: Method, path: &str, policy: Policy) -> Result<Self, InvalidSetting> {
        InvalidSetting::unless(!method.is_safe(), "route", "safe methods always pass through")?;
        InvalidSetting::unless(path.starts_with('/'), "route", "the path must start with a slash")?;
        InvalidSetting::unless(
            !path.contains("/:") && !path.contains("/*"),
            "route",
            "write a path's parameters as {name} or {*name}",
        )?;
        let routes = Arc::make_mut(&mut self.0);
        let route = Route::new(routes.usual.front.clone(), policy.checked()?);
        let (overrides, catch_all) = (&mut routes.overrides, path.contains("{*"));
        let at = overrides.iter().position(|it| it.method == method && it.catch_all == catch_all);
        let at = at.unwrap_or_else(|| {
            let at = if catch_all { overrides.len() } else { 0 };
            overrides.insert(at, Overrides { method, catch_all, paths: matchit::Router::new() });
            at
        });
        let inserted = overrides[at].paths.insert(path, (path.to_owned(), route));
        inserted.map_err(|error| InvalidSetting::new("route", error))?;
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
        let of_method = self.overrides.iter().filter(|it| it.method == request.method);
        let mut found =
            of_method.filter_map(|it| Some(it.paths.at(original_uri(request).path()).ok()?.value));
        found.find(|(path, _)| !went_elsewhere(request, path)).map_or(&self.usual, |(_, route)| route)
    }
}

/// Whether the router chose a route with fixed text where `path` has a parameter. That is another handler, which
/// may not be safe under this one's policy.
fn went_elsewhere(request: &Parts, path: &str) -> bool {
    let mut segments = path.split('/').zip(matched_path(request).unwrap_or(path).split('/'));
    segments.any(|(ours, routed)| ours.contains('{') && !ours.contains("{*") && !routed.contains('{'))
}

#[cfg(feature = "axum")]
fn matched_path(request: &Parts) -> Option<&str> {
    request.extensions.get().map(axum::extract::MatchedPath::as_str)
}

#[cfg(not(feature = "axum"))]
fn matched_path(_: &Parts) -> Option<&str> {
    None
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
