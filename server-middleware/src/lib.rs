//! A tower Layer that runs a request once, however often it is sent.
//!
//! A caller that gets no reply must send again, and the server must not do the work again. Every attempt ends as
//! done, provably not done, or unknown, and this crate never treats unknown as either of the others.
//!
//! | To | Start at |
//! | --- | --- |
//! | protect routes | [`Idempotency`], [`Policy`], [`Mark`] |
//! | resume a handler after a crash | [`Operation`], [`Completer`] |
//! | handle messages, jobs or gRPC calls | [`Consumer`] |
//! | deal with an unknown outcome | [`Alert`], [`Idempotency::resolve`] |
//! | give whoever is on call a page for that | `Console`, behind the feature `console` |
//! | check the records against a provider's report | `reconcile`, behind the feature of that name |
//! | choose or write a store | [`store`] |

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
