//! Wrappers that each undo one safeguard, through the library's public traits.

use std::any::Any;
use std::time::SystemTime;

use async_trait::async_trait;
use onceward_client::journal::{Entry, Journal, Phase, Swap};
use onceward_client::{JournalError, MemoryJournal, SqliteJournal};
use onceward_server::PostgresStore;
use onceward_server::store::{
    Claim, Claimed, Guard, Page, Query, Record, RecordId, Selection, Store, StoreError, Tally, Update,
};

/// Makes a write that failed its guard again, under the record's own token. Atomic steps keep their fence, since
/// their writes do not pass through the trait.
pub(super) struct Unfenced(pub(super) PostgresStore);

#[async_trait]
impl Store for Unfenced {
    async fn update(&self, mut update: Update) -> Result<bool, StoreError> {
        while !self.0.update(update.clone()).await? {
            let Some(record) = self.0.read(&update.id).await? else { return Ok(false) };
            update.guard = Guard::Token(record.token);
        }
        Ok(true)
    }

    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        self.0.claim(claim).await
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.0.read(id).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.0.list(query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.0.count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.0.reap(limit).await
    }

    fn transactions(&self, id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        self.0.transactions(id)
    }
}

/// Keeps an entry in memory until it has its result.
pub(super) struct LateJournal {
    pub(super) unfinished: MemoryJournal,
    pub(super) closed: SqliteJournal,
}

#[async_trait]
impl Journal for LateJournal {
    async fn swap(&self, swap: Swap) -> Result<bool, JournalError> {
        if swap.new.as_ref().is_some_and(|entry| entry.state.phase() == Phase::Closed) {
            self.closed.swap(Swap { expected: None, ..swap.clone() }).await?;
        }
        self.unfinished.swap(swap).await
    }

    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        Ok(self.unfinished.get(owner, id).await?.or(self.closed.get(owner, id).await?))
    }

    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        n: u32,
    ) -> Result<Vec<String>, JournalError> {
        self.unfinished.list(owner, phase, after, n).await
    }

    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError> {
        self.unfinished.count_unfinished(owner, before).await
    }

    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError> {
        self.closed.prune(owner, before, limit).await
    }
}
