use std::time::Duration;

use bytes::Bytes;

use super::{Namespace, Record, RecordId, State, StoreError, Timestamp};

/// A set of records.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    /// Those whose id starts with these bytes: a namespace's or a scope's.
    Prefix(Bytes),
    /// Those in a state that [is listed](State::is_listed).
    State(Namespace, State),
    /// Those in a listed state whose `due` has come.
    Due(Namespace, State),
    /// Those whose `wake` is at least this long ago.
    Awake(Namespace, Duration),
    /// Those, of any namespace, whose state [expires](State::expires) and whose `due` has come. Only counted, never listed.
    Expired,
}

impl Selection {
    /// Whether the record belongs to the set. This defines what every store does.
    pub fn matches(&self, id: &RecordId, record: &Record, now: Timestamp) -> bool {
        let within = |namespace: &Namespace| id.as_bytes().starts_with(namespace.prefix());
        match self {
            Self::Prefix(prefix) => id.as_bytes().starts_with(prefix),
            Self::State(namespace, state) => record.state == *state && within(namespace),
            Self::Due(namespace, state) => record.state == *state && record.due <= now && within(namespace),
            Self::Awake(namespace, idle) => {
                record.wake.is_some_and(|wake| wake <= now - *idle) && within(namespace)
            }
            Self::Expired => record.state.expires() && record.due <= now,
        }
    }
}

/// A request for one page of a [`Selection`].
#[derive(Debug, Clone)]
pub struct Query {
    /// The records that are wanted.
    pub selection: Selection,
    /// The previous page's `next`. It may have been through a user's hands: one that is malformed is
    /// [`Invalid`](super::StoreErrorKind::Invalid).
    pub after: Option<Bytes>,
    /// The most ids to give, at least 1.
    pub limit: usize,
}

/// Some ids, in an order of the store's choosing. A page may be short, or empty, and not be the last.
#[derive(Debug, Clone, Default)]
pub struct Page {
    /// The ids.
    pub ids: Vec<RecordId>,
    /// Where the next page starts, if there may be one.
    pub next: Option<Bytes>,
    /// Set when a part of the store, such as one shard, did not answer and was passed over.
    pub missed: Option<StoreError>,
}

/// The size of a [`Selection`].
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// How many records it has.
    pub count: u64,
    /// How long ago the earliest `due` among them was; zero if none has come.
    pub overdue: Duration,
    /// Set when a part of the store did not answer and was not counted.
    pub missed: Option<StoreError>,
}
