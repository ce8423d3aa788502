//! Steps: what lets a handler resume after a crash instead of starting again.

#[cfg(feature = "postgres")]
mod atomic;
#[cfg(feature = "postgres")]
mod borrowed;
mod derived_key;
mod error;
mod foreign;
#[cfg(all(doctest, feature = "axum", feature = "postgres"))]
mod misuse;
mod operation;
mod recorder;

#[cfg(feature = "postgres")]
pub use atomic::PgOperation;
pub use error::{StepError, StepErrorKind};
pub use foreign::{Call, Foreign};
pub(crate) use operation::Offer;
pub use operation::Operation;
