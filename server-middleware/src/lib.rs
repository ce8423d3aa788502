//! A tower Layer that runs a request once, however often it is sent.
//!
//! A caller that gets no reply must send again, and the server must not do the work again. Every attempt ends as
//! done, provably not done, or unknown, and this crate never treats unknown as either of the others.
//!
//! ```
//! use axum::{Extension, Router, routing::post};
//! use onceward_server::{Idempotency, MemoryStore, Scope};
//!
//! #[derive(Clone)]
//! struct User { id: u64 }
//!
//! let idempotency = Idempotency::new(MemoryStore::new(), Scope::from_extension(|user: &User| user.id));
//! let app: Router = Router::new()
//!     .route("/charges", post(async || "charged"))
//!     .layer(idempotency.layer())
//!     .layer(Extension(User { id: 1 })); // Your authentication, outside the layer.
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | protect routes | [`Idempotency`], [`Policy`], [`Mark`] |
//! | resume a handler after a crash | [`Operation`], [`Completer`] |
//! | handle messages, jobs or gRPC calls | [`Consumer`] |
//! | deal with an unknown outcome | [`Alert`], [`Idempotency::resolve`] |
//! | choose or write a store | [`store`] |
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `axum` (default) | Extractors, marks as parts of a response, and status routes. Without it the layer needs only tower. |
//! | `postgres` | `PostgresStore`, `store::ShardedStore`, and `PgOperation` for atomic steps |
//! | `redis` | `store::RedisStore`, for Redis and Valkey |
//! | `sealing` | `Builder::seal`, which encrypts records |
//! | `console` | `Console`, a page on which whoever is on call resolves records |
//! | `reconcile` | `reconcile`, which checks the records against a provider's report |
//! | `utoipa` | `OpenApiModifier`, which adds the protocol to an OpenAPI document |
//! | `test-kit` | `test_kit`: a probe for routes, crashes for steps, and a conformance suite for stores |

#[cfg(feature = "console")]
mod console;
mod consumer;
mod engine;
mod fingerprint;
mod format;
mod idempotency;
mod layer;
mod operator;
#[cfg(feature = "reconcile")]
pub mod reconcile;
mod setting;
mod steps;
pub mod store;
#[cfg(feature = "test-kit")]
pub mod test_kit;

#[cfg(feature = "console")]
pub use console::{Console, Operator};
pub use consumer::{Consumer, DeadLetter, Message, Verdict};
pub use engine::{Alert, AlertKind};
pub use format::ParkCause;
pub use idempotency::{Builder, Idempotency};
#[cfg(feature = "axum")]
pub use layer::NoOperation;
#[cfg(feature = "utoipa")]
pub use layer::OpenApiModifier;
pub use layer::{
    Body, Completer, IdempotencyLayer, IdempotencyService, KeySource, Mark, Policy, Problem, ResponseFuture,
    Scope,
};
pub use onceward_protocol::{CallOutcome, InvalidKey, Key, Outcome, ProblemCode, header};
#[cfg(feature = "sealing")]
pub use onceward_storage::seal::{DuplicateKeyId, Keyring};
pub use operator::{Erasure, Inspection, Listing, Note, Resolution, ResolveError, StepRecord, StepState};
pub use setting::InvalidSetting;
#[cfg(feature = "postgres")]
pub use steps::PgOperation;
pub use steps::{Call, Foreign, Operation, StepError, StepErrorKind};
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
pub use store::{MemoryStore, State};
