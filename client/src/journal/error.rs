use std::error::Error;
use std::sync::Arc;

use crate::BoxError;

/// Shared, because one failed commit fails every write in it.
type Source = Arc<dyn Error + Send + Sync>;

/// Why the journal cannot be used.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// Someone else held a lock for too long.
    #[error("the journal is locked")]
    Locked(#[source] Source),
    /// There is no room on the disk, in memory or in the queue of writes.
    #[error("the journal is full")]
    Full(#[source] Source),
    /// The file or the database may not be written.
    #[error("the journal cannot be written")]
    Unwritable(#[source] Source),
    /// The file is not a journal, or an entry is damaged.
    #[error("the journal is corrupt")]
    Corrupt(#[source] Source),
    /// A later release wrote it.
    #[error("the journal is in format {found} and this release knows only {known}: upgrade onceward")]
    NewerFormat {
        /// The format that was found.
        found: usize,
        /// The latest that this release reads.
        known: usize,
    },
    /// An entry is sealed, and the client has no keyring or not the right one.
    #[error("the journal's entry is sealed and cannot be opened")]
    Sealed(#[source] Source),
    /// A write may or may not have been committed.
    #[error("the journal did not confirm a write")]
    Unconfirmed(#[source] Source),
    /// Any other failure. Nothing was changed.
    #[error("the journal is unavailable")]
    Unavailable(#[source] Source),
}

pub(crate) fn source(error: impl Into<BoxError>) -> Source {
    error.into().into()
}
