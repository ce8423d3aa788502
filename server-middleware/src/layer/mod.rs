//! The tower Layer: HTTP on one side, the engine on the other.
//!
//! A request goes from `service` through `request`, which finds its key and asks the engine, to the handler, and
//! its answer through `response`, which settles the record.

mod body;
mod completer;
mod detach;
#[cfg(feature = "axum")]
mod extract;
#[cfg(all(feature = "axum", feature = "postgres"))]
mod finish;
mod handoff;
#[cfg(feature = "utoipa")]
mod openapi;
mod policy;
mod problem;
mod request;
mod response;
mod routes;
mod service;

use std::sync::Arc;

pub use body::Body;
pub use completer::Completer;
#[cfg(feature = "axum")]
pub use extract::NoOperation;
#[cfg(feature = "utoipa")]
pub use openapi::OpenApiModifier;
pub use policy::Policy;
pub use problem::Problem;
pub(crate) use problem::Render;
pub use request::{KeySource, Scope};
pub use response::Mark;
pub use routes::IdempotencyLayer;
pub use service::{IdempotencyService, ResponseFuture};

use crate::engine::Engine;

/// What every route of a service shares.
#[derive(Clone)]
pub(crate) struct Front {
    pub(crate) engine: Arc<Engine>,
    pub(crate) scope: Scope,
    pub(crate) render: Option<Render>,
}
