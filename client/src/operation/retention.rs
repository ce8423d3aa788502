//! How the results of named operations leave the journal. No call here touches an unfinished entry.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::TryStreamExt;

use super::OperationId;
use super::book::{Races, new_entry};
use crate::journal::{Entry, Phase, State};
use crate::{Client, Error, JournalError};

/// Small enough that no payment waits long behind one batch.
const PRUNE_BATCH: u32 = 1000;
const ERASE_AT_ONCE: usize = 64;

/// What an erasure did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// How many results were erased.
    pub results: u64,
    /// The operations that were left as they are. Resume or resolve them, then erase again.
    pub unfinished: Vec<OperationId>,
}

impl Client {
    /// Drops a finished operation, so that its name starts a new one. Says whether there was one.
    ///
    /// An unfinished operation is refused with [`Error::Unfinished`].
    pub async fn forget(&self, name: impl AsRef<str>) -> Result<bool, Error> {
        let (slot, mut races) = (self.0.book.slot(name.as_ref().into()), Races::default());
        while let Some(entry) = slot.get().await? {
            if entry.state.phase() == Phase::Unfinished {
                return Err(Error::Unfinished(name.as_ref().to_owned()));
            }
            if slot.swap(Some(&entry), None).await? {
                return Ok(true);
            }
            races.lost().await?;
        }
        Ok(false)
    }

    /// Forgets every operation that finished more than `age` ago, and says how many.
    ///
    /// Their names can then pay again, so choose an age beyond any rerun.
    pub async fn prune(&self, age: Duration) -> Result<u64, JournalError> {
        let (book, mut pruned) = (&self.0.book, 0);
        let before = SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH);
        loop {
            let batch = book.journal.prune(&book.owner, before, PRUNE_BATCH).await?;
            pruned += batch;
            if batch < PRUNE_BATCH.into() {
                return Ok(pruned);
            }
        }
    }

    /// Destroys a finished operation's result and fingerprint. A marker with its name and key stays, so a
    /// repeat gets [`Error::Erased`] and sends nothing.
    pub async fn erase(&self, name: impl AsRef<str>) -> Result<Erased, JournalError> {
        let id = OperationId::from(name.as_ref());
        let mut erased = Erased::default();
        match self.erase_one(id.clone()).await? {
            Some(State::Finished) => erased.results = 1,
            Some(state) if state.phase() == Phase::Unfinished => erased.unfinished.push(id),
            _ => {}
        }
        self.0.book.journal.scrub().await?;
        Ok(erased)
    }

    /// As [`erase`](Self::erase), for every operation of this API and account.
    pub async fn erase_account(&self) -> Result<Erased, JournalError> {
        let book = &self.0.book;
        // Listed first, so that an operation which finishes meanwhile is reported or erased, never missed.
        let unfinished = book.ids(Phase::Unfinished).try_collect().await?;
        let found =
            book.ids(Phase::Closed).map_ok(|id| self.erase_one(id)).try_buffer_unordered(ERASE_AT_ONCE);
        let count = |count, state| std::future::ready(Ok(count + u64::from(state == Some(State::Finished))));
        let results = found.try_fold(0, count).await?;
        book.journal.scrub().await?;
        Ok(Erased { results, unfinished })
    }

    /// Gives the state that the entry was in.
    async fn erase_one(&self, id: OperationId) -> Result<Option<State>, JournalError> {
        let (slot, mut races) = (self.0.book.slot(id), Races::default());
        while let Some(entry) = slot.get().await? {
            let marker =
                Entry { time: entry.time, ..new_entry(State::Erased, entry.key.clone(), Bytes::new()) };
            if entry.state != State::Finished || slot.swap(Some(&entry), Some(marker)).await? {
                return Ok(Some(entry.state));
            }
            races.lost().await?;
        }
        Ok(None)
    }
}
