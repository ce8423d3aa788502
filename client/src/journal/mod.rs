//! Where keys and requests outlive the process. You need this module only to write a journal of your own.
//!
//! A journal is a durable map with compare-and-swap. It knows no policy, and never looks inside an entry.

#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod batch;
#[cfg(feature = "test-kit")]
pub mod conformance;
pub(crate) mod error;
pub(crate) mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod row;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod worker;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use onceward_protocol::Key;

use crate::JournalError;

/// Keeps entries, each under an owner (a base URL and an account label) and an id.
///
/// Times need be kept only to the millisecond.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Reads an entry as the last successful [`swap`](Self::swap) left it.
    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError>;

    /// Makes the change if the entry is as expected, atomically across processes, and says whether it did.
    ///
    /// `Ok(true)` means durable. Any error but [`JournalError::Unconfirmed`] means that nothing changed.
    async fn swap(&self, swap: Swap) -> Result<bool, JournalError>;

    /// Lists the first `limit` ids above `after`, in the order of their bytes, of the entries in `phase`.
    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        limit: u32,
    ) -> Result<Vec<String>, JournalError>;

    /// Counts the unfinished entries whose time is before `before`.
    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError>;

    /// Deletes up to `limit` closed entries whose time is before `before`, and says how many.
    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError>;

    /// Destroys any copies of replaced data that the journal keeps, such as those in a write-ahead log.
    async fn scrub(&self) -> Result<(), JournalError> {
        Ok(())
    }
}

/// One operation.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// Random, and new with every write: no two entries share one.
    pub revision: i64,
    /// How far the operation has come.
    pub state: State,
    /// Its idempotency key.
    pub key: Key,
    /// When it was staged, first sent or closed, whichever came last.
    pub time: SystemTime,
    /// Its request or its result, encoded and perhaps sealed. Empty once erased.
    pub data: Bytes,
}

/// How far an operation has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Written in the caller's transaction, and never sent.
    Staged = 0,
    /// Only the call that began it can have sent it, so that call can prove it not done.
    Begun = 1,
    /// Another call may have sent it too, so only a final answer or a person closes it.
    TakenUp = 2,
    /// It holds its result.
    Finished = 3,
    /// It finished, and only this marker is left.
    Erased = 4,
}

/// A group of [`State`]s.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Staged, begun or taken up.
    Unfinished,
    /// Finished or erased.
    Closed,
}

impl State {
    const ALL: [Self; 5] = [Self::Staged, Self::Begun, Self::TakenUp, Self::Finished, Self::Erased];

    /// The state whose discriminant is `code`.
    pub fn from_code(code: i16) -> Option<Self> {
        Self::ALL.into_iter().find(|state| *state as i16 == code)
    }

    /// The group that this state is in.
    pub fn phase(self) -> Phase {
        if matches!(self, Self::Finished | Self::Erased) { Phase::Closed } else { Phase::Unfinished }
    }
}

/// A conditional write: an insert, a replacement or a removal.
#[derive(Debug, Clone)]
pub struct Swap {
    /// The base URL and the account label.
    pub owner: Arc<str>,
    /// The entry's id under that owner.
    pub id: Arc<str>,
    /// The revision that the entry must have, or `None` if there must be no entry.
    pub expected: Option<i64>,
    /// What to put there, or `None` to remove it. Never `None` together with `expected`.
    pub new: Option<Entry>,
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry")
            .field("revision", &self.revision)
            .field("state", &self.state)
            .field("key", &self.key)
            .field("time", &self.time)
            .field("data_bytes", &self.data.len())
            .finish()
    }
}
