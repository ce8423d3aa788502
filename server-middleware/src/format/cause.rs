/// Why a record was parked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ParkCause {
    /// The handler panicked.
    #[error("the handler panicked")]
    Panic,
    /// The inner service, or its response's body, gave an error.
    #[error("the handler failed")]
    HandlerFailed,
    /// The handler was cancelled at the run limit.
    #[error("the handler ran past the run limit")]
    RunLimit,
    /// The lease ran out: the process died, was paused, or lost the store.
    #[error("the lease lapsed")]
    LeaseLapsed,
    /// The handler marked its response as unknown.
    #[error("the handler declared the outcome unknown")]
    Declared,
    /// A request without a key did not finish, and no retry can resume it.
    #[error("a request without a key did not finish")]
    NoRetryPossible,
    /// Nothing finished the record inside its retry window.
    #[error("the retry window ended")]
    WindowSpent,
    /// The completer has tried as often as it may.
    #[error("the completer gave up")]
    CompleterGaveUp,
    /// A call was lost, and its step declares no way to recover.
    #[error("a call was lost and cannot be recovered")]
    CallLost,
    /// A call was lost, and the provider may have forgotten its key by now.
    #[error("a call was lost and the provider's window has ended")]
    ProviderWindowSpent,
    /// A provider gave an answer that the step could not classify.
    #[error("a provider's answer was not recognized")]
    UnrecognizedAnswer,
    /// A step's output cannot be recorded, or the record has no room for more steps.
    #[error("a step cannot be recorded")]
    StepNotRecordable,
    /// A step was resolved with an output that the handler cannot read. Resolve it again, with the right one.
    #[error("a step was resolved with an output that does not fit")]
    ResolutionDoesNotFit,
}
