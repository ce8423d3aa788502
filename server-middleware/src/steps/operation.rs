use std::fmt;
use std::sync::Arc;

use super::Foreign;
use crate::engine::Progress;

/// A handler's way to steps, on a resumable route or in a consumer. It works on every store.
///
/// Each attempt runs the handler from the top. A step that an earlier attempt finished is skipped, and gives its
/// recorded output. So everything with an effect, and every value that must not change between attempts, belongs
/// in a step.
///
/// ```
/// use axum::Json;
/// use onceward_server::{CallOutcome, Operation, StepError};
/// # async fn charge(key: &str) -> CallOutcome<String> { CallOutcome::Done(key.into()) }
///
/// async fn pay(op: Operation) -> Result<Json<String>, StepError> {
///     let id = op.foreign("charged").deduplicated(async |call| charge(call.key()).await).await?;
///     Ok(Json(id))
/// }
/// # let _: axum::Router = axum::Router::new().route("/", axum::routing::post(pay));
/// ```
pub struct Operation {
    pub(crate) progress: Arc<Progress>,
    #[cfg_attr(
        not(all(feature = "axum", feature = "postgres")),
        expect(dead_code, reason = "only `finish` reads it")
    )]
    pub(crate) max_response_bytes: usize,
}

/// An operation on its way to the handler. Extensions have to be `Clone`, which an operation must not be.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) progress: Arc<Progress>,
    pub(crate) max_response_bytes: usize,
}

impl Operation {
    /// Takes the operation out of a request on a resumable route. With axum, extract it instead.
    pub fn take(extensions: &mut http::Extensions) -> Option<Self> {
        extensions
            .remove()
            .map(|Offer { progress, max_response_bytes }| Self { progress, max_response_bytes })
    }

    /// Declares a call to another system. Independent ones can be joined, and run at once.
    ///
    /// Prefer `join!` to `try_join!`, which cancels the other calls and so loses their answers.
    pub fn foreign(&self, name: impl Into<String>) -> Foreign<'_> {
        Foreign::new(&self.progress, name.into())
    }

    /// Whether the record got past this point before the step `name` existed.
    ///
    /// No step begins while a recorded one is still ahead. So a deploy that adds a step in front of others skips it
    /// for the records that are already under way: `if !op.predates("screened") { ... }`.
    pub fn predates(&self, name: &str) -> bool {
        self.progress.predates(name)
    }

    /// The operation's scope.
    pub fn scope(&self) -> &str {
        &self.progress.owner.scope
    }

    /// The operation's key.
    pub fn key(&self) -> &str {
        self.progress.owner.id.key()
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").field("scope", &self.scope()).field("key", &self.key()).finish()
    }
}
