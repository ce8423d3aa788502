//! The operator's console: pages and JSON over one service's records and signals.
//!
//! `gate` lets a request in, `desk` answers it with plain data, and `api` and `page` are two spellings of that data.

mod api;
mod decision;
mod desk;
mod failure;
mod gate;
mod page;
mod trends;
mod view;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use futures_util::{FutureExt, TryFutureExt};
use http::request::Parts;

use self::desk::Desk;
use self::gate::Authorize;
pub use self::gate::Operator;
use self::trends::Trends;
use crate::{Idempotency, InvalidSetting};

/// Pages and JSON endpoints with which a person finds records, and resolves those whose outcome is unknown.
///
/// It shows every caller's records, so it cannot be made without an authorizer. Nest it anywhere outside the
/// idempotency layer.
///
/// ```
/// use axum::{Router, http::StatusCode, http::request::Parts};
/// use onceward_server::{Console, Idempotency, MemoryStore, Operator, Scope};
///
/// /// What your own sign-in puts on a request.
/// #[derive(Clone)]
/// struct Staff { email: String, on_call: bool }
///
/// let idempotency = Idempotency::new(MemoryStore::new(), Scope::global());
/// let console = Console::new(&idempotency, async |request: Parts| match request.extensions.get::<Staff>() {
///     Some(staff) => Ok(Operator::new(&staff.email).may_resolve(staff.on_call)),
///     None => Err(StatusCode::FORBIDDEN),
/// });
/// let app: Router = Router::new().nest("/console", console.router());
/// ```
#[must_use = "a console does nothing until its router is served"]
pub struct Console {
    idempotency: Idempotency,
    authorize: Authorize,
    sample_interval: Duration,
}

impl Console {
    /// `authorize` is asked about every request. It names the operator, or gives the response that turns the
    /// request away, such as a 403 or a redirect to a sign-in page.
    pub fn new<F, Answer, Refusal>(idempotency: &Idempotency, authorize: F) -> Self
    where
        F: Fn(Parts) -> Answer + Send + Sync + 'static,
        Answer: Future<Output = Result<Operator, Refusal>> + Send + 'static,
        Refusal: IntoResponse + 'static,
    {
        Self {
            idempotency: idempotency.clone(),
            authorize: Arc::new(move |request| authorize(request).map_err(Refusal::into_response).boxed()),
            sample_interval: Duration::from_secs(15),
        }
    }

    /// How often the charts get a point: every 15 s by default. They keep 240 points, which makes an hour.
    pub fn sample_every(self, interval: Duration) -> Result<Self, InvalidSetting> {
        InvalidSetting::check_duration("sample_every", interval)?;
        Ok(Self { sample_interval: interval, ..self })
    }

    /// Gives the routes, and starts sampling this node's signals. They need no metrics recorder.
    pub fn router<S>(self) -> Router<S> {
        let trends = Trends::new(self.idempotency.engine().clone(), self.sample_interval);
        Router::new()
            .route("/", get(page::show).post(page::resolve))
            .route("/api/overview", get(api::overview))
            .route("/api/records", get(api::records))
            .route("/api/record", get(api::record))
            .route("/api/resolve", post(api::resolve))
            .route_layer(from_fn_with_state(self.authorize, gate::admit))
            .with_state(Desk { idempotency: self.idempotency, trends })
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console").field("sample_interval", &self.sample_interval).finish_non_exhaustive()
    }
}
