use tower::BoxError;

/// A step did not give its output. Pass it on with `?`.
///
/// The attempt has already taken note of it: no later step begins, and whatever the handler then answers, the
/// record is left pending or parked. To branch on a refusal, such as a decline, make it the step's output.
#[derive(Debug, thiserror::Error)]
#[error("step {step:?} {kind}")]
pub struct StepError {
    pub(super) step: String,
    pub(super) kind: StepErrorKind,
    pub(super) source: Option<BoxError>,
}

/// Why a step gave no output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StepErrorKind {
    /// Its call did nothing, and the next attempt makes it again.
    #[error("was not done")]
    NotDone,
    /// Its call got no answer, and the next attempt recovers it.
    #[error("lost its call")]
    Lost,
    /// An earlier call may still land, so it is too soon to ask about it.
    #[error("is waiting for an earlier call")]
    Waiting,
    /// Its outcome is unknown, and the record is parked.
    #[error("has an unknown outcome")]
    Parked,
    /// Its transaction, or a write to the store, failed.
    #[error("failed")]
    Failed,
    /// Another attempt has taken the record over.
    #[error("was fenced out")]
    Fenced,
    /// Another step had failed or been cancelled, or the handler had ended.
    #[error("was not begun")]
    Stopped,
    /// The record's steps are not this handler's, or a name was used twice.
    #[error("does not match the record")]
    Mismatch,
    /// The route or the store cannot give this kind of step.
    #[error("is not available here")]
    Unavailable,
}

impl StepError {
    /// The step's name.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// Why it gave no output.
    pub fn kind(&self) -> StepErrorKind {
        self.kind
    }
}
