use std::time::Duration;

/// What to tell the broker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Verdict<T> {
    /// The message has taken effect, and that is durable.
    #[non_exhaustive]
    Acknowledge {
        /// The handler's output. `None` if it had to be read from the record, and was too large to keep, was erased,
        /// or is of another type.
        output: Option<T>,
        /// Whether an earlier delivery did the work.
        replayed: bool,
    },
    /// It is in progress or unfinished, or the store is down. Deliver it again, no sooner than this.
    Redeliver(Duration),
    /// No delivery will change anything. Set it aside for a person.
    DeadLetter(DeadLetter),
}

/// Why a message cannot be handled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeadLetter {
    /// Its id is empty or blank.
    #[error("the message has no id")]
    NoId,
    /// Its scope is empty.
    #[error("the message has no scope")]
    NoScope,
    /// Its id belongs to a message with another payload.
    #[error("the id was used for another payload")]
    IdReused,
    /// It may have taken effect, and its record is parked.
    #[error("the outcome is unknown")]
    OutcomeUnknown,
}
