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
    /// The store is well, and the call is at fault: its cursor is malformed, say. Nothing was written.
    #[error("the call is not valid")]
    Invalid,
}

impl StoreError {
    /// Makes an error of this kind.
    pub fn new(kind: StoreErrorKind, source: impl Into<BoxError>) -> Self {
        Self { kind, source: source.into().into() }
    }

    /// What the error proves.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    pub(crate) fn invalid(source: impl Into<BoxError>) -> Self {
        Self::new(StoreErrorKind::Invalid, source)
    }

    pub(crate) fn malformed_cursor() -> Self {
        Self::invalid("the page's cursor is malformed")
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
