//! Operations: what the journal holds before, during and after the attempts.

mod book;
mod codec;
mod id;
mod life;
mod recovery;
mod retention;
mod send;
#[cfg(feature = "postgres")]
mod staged;

pub(crate) use book::Book;
pub use id::OperationId;
pub(crate) use id::check_label;
pub use recovery::{Entries, Pending, Resolution, Resumed};
pub use retention::Erased;
#[cfg(feature = "postgres")]
pub use staged::Staged;
