use http::{HeaderName, StatusCode};
use onceward_protocol::Key;

use crate::{JournalError, OperationId, Response};

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why there is no final response.
///
/// Only [`NotDone`](Self::NotDone) proves that the operation did not happen.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The work provably did not happen. The entry has left the journal, and its name is free.
    ///
    /// The proof has one limit: each attempt must arrive at most once. If the network copies a request, the API
    /// can turn one copy away and carry out the other. So let no proxy between this client and the API resend a write.
    #[error("not done")]
    NotDone(#[source] Box<Failure>),
    /// The work may have happened, or may yet. The entry stays, to be resumed or resolved.
    #[error("the outcome under key {} is unknown", .0.key)]
    Unknown(#[source] Box<Failure>),
    /// The key belongs to a different request. This one did nothing.
    #[error("key {0} was already used for a different request")]
    KeyReused(Key),
    /// The name belongs to a different payload or key. Nothing was sent.
    #[error("operation {0:?} was already started with a different payload or key")]
    NameReused(String),
    /// The operation finished earlier and its result was erased. Nothing was sent.
    #[error("operation {0:?} has finished, and its result was erased")]
    Erased(String),
    /// The operation cannot be forgotten, because its outcome is not known.
    #[error("operation {0:?} is unfinished: resume or resolve it first")]
    Unfinished(String),
    /// The journal has no unfinished entry to resolve or to send.
    #[error("the journal has no unfinished entry for {0}")]
    NotPending(OperationId),
    /// A read got no answer.
    #[error("the read got no answer")]
    NoAnswer(#[source] Cause),
    /// The request cannot be sent as it stands. Nothing was sent.
    #[error("the request is not valid")]
    InvalidRequest(#[source] BoxError),
    /// The journal failed, and this call sent nothing.
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl Error {
    pub(crate) fn invalid(reason: impl Into<BoxError>) -> Self {
        Self::InvalidRequest(reason.into())
    }
}

/// What is known of an operation that got no final response.
#[derive(Debug, thiserror::Error)]
#[error("gave up on {id} after {attempts} attempt(s)")]
pub struct Failure {
    pub(crate) id: OperationId,
    pub(crate) key: Key,
    pub(crate) attempts: u32,
    pub(crate) last_response: Option<Response>,
    #[source]
    pub(crate) cause: Cause,
}

impl Failure {
    /// What to give to [`Client::resolve`](crate::Client::resolve).
    pub fn id(&self) -> &OperationId {
        &self.id
    }

    /// The key under which the API knows the operation.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// How many attempts this call made. Polls of a key in progress do not count.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The last response that arrived, if any did.
    pub fn last_response(&self) -> Option<&Response> {
        self.last_response.as_ref()
    }

    /// What went wrong last.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }
}

/// What went wrong last. It does not say what happened to the operation: the [`Error`] around it does.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// A response came that is not the result.
    #[error("the API answered {0}")]
    Answered(StatusCode),
    /// No connection could be made.
    #[error("could not connect")]
    Connect(#[source] BoxError),
    /// The connection broke before the whole response had come.
    #[error("the reply was lost or cut off")]
    Lost(#[source] BoxError),
    /// The attempt's timeout or the deadline passed.
    #[error("no whole reply came in time")]
    TimedOut,
    /// The response is above [`max_response_bytes`](crate::ClientBuilder::max_response_bytes).
    #[error("the response is above `max_response_bytes`, which is {0}")]
    ResponseTooLarge(usize),
    /// The API knows the key from a different request.
    #[error("the API knows the key from a different request")]
    KeyReused,
    /// The [`Credentials`](crate::Credentials) failed.
    #[error("could not make credentials")]
    Credentials(#[source] BoxError),
    /// The first attempt had a secret header or query parameter, which is never journalled, and nothing supplies it now.
    #[error("the request was first sent with the credential `{0}`: set it on the client to resume")]
    MissingCredential(HeaderName),
    /// The first attempt replaced the client's secret header, so the client's may be another account's.
    #[error("the request was first sent with a `{0}` of its own: repeat it with that, and its name or key")]
    OwnCredential(HeaderName),
    /// The entry was first sent in this machine's future, so it may be past the retry horizon.
    #[error("the entry is dated in the future, so its age is unknown: check the clocks, or resolve it")]
    ClockSetBack,
    /// The API may have forgotten the key, so sending it again could repeat the work.
    #[error("the retry horizon has passed: ask the API what happened, then resolve the entry")]
    PastHorizon,
    /// The API would not recognise a second attempt.
    #[error("the API does not deduplicate this request: ask it what happened, then resolve the entry")]
    NotDeduplicated,
    /// This call did nothing, but another has taken up the entry.
    #[error("another call has taken up the operation")]
    TakenUp,
    /// This call did nothing, but the journal may hold an entry that `resume` will send.
    #[error("the journal may still hold the request")]
    Journal(#[source] JournalError),
}
