use std::time::Duration;

use bytes::Bytes;

use super::{RecordId, Timestamp};

/// Where a record stands. The numbers are what stores keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    /// An attempt holds the lease, or died holding it.
    Running = 0,
    /// Released unfinished. A retry or the completer takes it over.
    Pending = 1,
    /// The work may have happened. Nothing runs it again until it is resolved.
    Parked = 2,
    /// Finished with a response that proves nothing, such as a 500. It is replayed, and can be resolved.
    Unknown = 3,
    /// Released with nothing done. A retry starts afresh.
    NotDone = 4,
    /// Finished with a final response.
    Finished = 5,
}

impl State {
    /// Every state, in the order of their numbers.
    pub const ALL: [Self; 6] =
        [Self::Running, Self::Pending, Self::Parked, Self::Unknown, Self::NotDone, Self::Finished];

    /// The state with this number.
    pub fn from_number(number: i64) -> Option<Self> {
        Self::ALL.get(usize::try_from(number).ok()?).copied()
    }

    /// Whether a record in this state is reaped once it is due.
    pub fn expires(self) -> bool {
        matches!(self, Self::Unknown | Self::NotDone | Self::Finished)
    }

    /// Whether a store can find the records in this state. They are the few that may need attention.
    pub fn is_listed(self) -> bool {
        !matches!(self, Self::NotDone | Self::Finished)
    }

    /// The state's name in logs, metrics and JSON.
    pub fn as_str(self) -> &'static str {
        ["running", "pending", "parked", "unknown", "not-done", "finished"][self as usize]
    }
}

/// The random number that a claim carries, and that fences every later write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

/// All that is known about one key. The four byte fields are opaque to a store, and may be empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Where it stands.
    pub state: State,
    /// The token that may write to it.
    pub token: Token,
    /// How often it has been updated. Wraps around.
    pub revision: u32,
    /// When it was claimed, or last restarted.
    pub started: Timestamp,
    /// When its lease, retry window or retention ends. For a parked record, when it was parked.
    pub due: Timestamp,
    /// Since when the completer may take it.
    pub wake: Option<Timestamp>,
    /// Its fingerprint, scope and policy.
    pub head: Bytes,
    /// As much of the request as is kept.
    pub request: Bytes,
    /// Its steps, parkings and resolutions.
    pub history: Bytes,
    /// What is replayed.
    pub response: Bytes,
    /// The store's clock at some moment during the call that gave this record.
    pub now: Timestamp,
}

/// A request for a new record.
#[derive(Debug, Clone)]
pub struct Claim {
    /// The record's id.
    pub id: RecordId,
    /// Its first token.
    pub token: Token,
    /// How long from now it is due.
    pub lease: Duration,
    /// Its head.
    pub head: Bytes,
    /// Its request.
    pub request: Bytes,
}

/// What came of a [`Claim`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claimed {
    /// The record is new, and started at this moment.
    Won(Timestamp),
    /// The id already had this record.
    Held(Record),
}

impl Record {
    /// The record that a winning claim makes.
    pub fn claimed(claim: Claim, now: Timestamp) -> Self {
        Self {
            state: State::Running,
            token: claim.token,
            revision: 0,
            started: now,
            due: now + claim.lease,
            wake: None,
            head: claim.head,
            request: claim.request,
            history: Bytes::new(),
            response: Bytes::new(),
            now,
        }
    }
}
