//! How the test kit follows an attempt from one step boundary to the next, and ends it at one of them.

use std::sync::Arc;

use futures_util::future::{BoxFuture, Either};

use super::Owner;

tokio::task_local! {
    /// Only the test kit sets it, so no request from outside can be watched.
    pub(crate) static WATCHER: Arc<dyn Watcher>;
}

/// A place in a handler where a crash leaves something different behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[cfg_attr(not(feature = "test-kit"), allow(unreachable_pub, dead_code, reason = "the test kit exports it"))]
pub enum Boundary {
    /// A step is about to begin.
    #[error("before it begins")]
    Begin,
    /// A foreign step's intent is on record, and its call has not left.
    #[error("between its intent and its call")]
    Intent,
    /// The call has been made, and its result is not on record.
    #[error("between its call and its record")]
    Call,
    /// An atomic step's statements have run, and have not committed.
    #[error("before its commit")]
    Transaction,
    /// The step's output is on record, and the handler has not been given it.
    #[error("once it is recorded")]
    Recorded,
    /// The handler has returned, and its result is not on record.
    #[error("after it has returned")]
    Returned,
}

pub(crate) trait Watcher: Send + Sync {
    /// Whether this attempt is one of the watched operation's.
    fn follows(&self, owner: &Owner) -> bool;

    /// Whether the attempt crashes here.
    fn crashes<'a>(&'a self, step: Option<&'a str>, boundary: Boundary) -> BoxFuture<'a, bool>;
}

/// Lets this task's watcher, if it has one, follow `work` into another task.
pub(crate) fn keep_watcher<F: Future>(work: F) -> impl Future<Output = F::Output> {
    match WATCHER.try_get() {
        Ok(watcher) => Either::Left(WATCHER.scope(watcher, work)),
        Err(_) => Either::Right(work),
    }
}
