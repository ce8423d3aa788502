use std::fmt;

/// What a response proves about the work, as given in `Idempotency-Outcome`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// This is the result.
    Final,
    /// Nothing happened, and nothing will unless the key arrives again.
    NotDone,
    /// Unfinished. A retry or the completer may still finish it.
    Pending,
    /// The work may have happened, and it will not be run again.
    Unknown,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Self; 4] = [Self::Final, Self::NotDone, Self::Pending, Self::Unknown];

    /// The header's value.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Final => "final",
            Self::NotDone => "not-done",
            Self::Pending => "pending",
            Self::Unknown => "unknown",
        }
    }

    /// Reads a header's value, in any case.
    pub fn parse(value: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|it| value.trim_ascii().eq_ignore_ascii_case(it.as_str().as_bytes()))
    }

    /// Whether sending the request again can change the answer.
    pub const fn should_retry(self) -> bool {
        matches!(self, Self::NotDone | Self::Pending)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What came of a call to another system: done, provably not done, or one of two kinds of unknown.
///
/// No error converts into this type. Whoever makes the call has to say what each answer proves.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum CallOutcome<T> {
    /// The provider gave its result. A decline is a result too.
    Done(T),
    /// The call provably had no effect, and may be made again.
    NotDone,
    /// No answer came, or one that proves nothing. The step recovers in the way that it declares.
    Lost,
    /// An answer came that the code does not know. The record parks, and the text goes into the alert.
    /// That is logged, so give a status or a code, never a body.
    Unrecognized(String),
}

impl<T> CallOutcome<T> {
    /// Classifies a result further, and passes the other outcomes on.
    pub fn and_then<U>(self, classify: impl FnOnce(T) -> CallOutcome<U>) -> CallOutcome<U> {
        match self {
            Self::Done(result) => classify(result),
            Self::NotDone => CallOutcome::NotDone,
            Self::Lost => CallOutcome::Lost,
            Self::Unrecognized(answer) => CallOutcome::Unrecognized(answer),
        }
    }

    /// Changes a result, and passes the other outcomes on.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> CallOutcome<U> {
        self.and_then(|result| CallOutcome::Done(change(result)))
    }
}
