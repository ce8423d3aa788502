use std::error::Error;
use std::sync::Arc;

use tower::BoxError;

/// A store call that gave no result.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{kind}")]
pub struct StoreError {
    kind: StoreErrorKind,
    source: Arc<dyn Error + Send + Sync>,
}

/// What a [`StoreError`] proves about the write that it interrupted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// Nothing was written, and nothing will be.
    #[error("the store did not take the call")]
    Refused,
    /// Nothing was written, for lack of room for it.
    #[error("the store is full")]
    Full,
    /// The write may have happened, or may still happen. When in doubt, give this.
    #[error("the store's answer was lost")]
    Unknown,
    /// The record is there, and this node cannot make sense of it.
    #[error("a record cannot be read")]
    Unreadable,
}

#[derive(Debug, thiserror::Error)]
#[error("the page's cursor is malformed")]
pub(super) struct MalformedCursor;

impl StoreError {
    /// Makes an error of this kind.
    pub fn new(kind: StoreErrorKind, source: impl Into<BoxError>) -> Self {
        Self { kind, source: source.into().into() }
    }

    /// What the error proves.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    #[cfg(any(feature = "postgres", feature = "redis"))]
    pub(super) fn is_about_the_cursor(&self) -> bool {
        self.source.is::<MalformedCursor>()
    }

    pub(crate) fn refused(source: impl Into<BoxError>) -> Self {
        Self::new(StoreErrorKind::Refused, source)
    }

    pub(crate) fn unknown(source: impl Into<BoxError>) -> Self {
        Self::new(StoreErrorKind::Unknown, source)
    }

    pub(crate) fn unreadable(source: impl Into<BoxError>) -> Self {
        Self::new(StoreErrorKind::Unreadable, source)
    }
}
