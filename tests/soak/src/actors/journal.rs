//! Notes in the history when an entry is about to leave the journal.
//!
//! An unnamed operation leaves the journal just before its answer is returned, so a kill in between loses the
//! answer. This note is what tells that case from an entry that the journal or `resume` lost.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use onceward_client::JournalError;
use onceward_client::journal::{Entry, Journal, Phase, Swap};

pub(super) struct Watched<F> {
    pub(super) journal: Arc<dyn Journal>,
    /// Is given the entry's id, which ends in the key if the operation has no name.
    pub(super) leaving: F,
}

#[async_trait]
impl<F: Fn(&str) + Send + Sync + 'static> Journal for Watched<F> {
    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        self.journal.get(owner, id).await
    }

    async fn swap(&self, swap: Swap) -> Result<bool, JournalError> {
        if swap.new.is_none() {
            (self.leaving)(&swap.id);
        }
        self.journal.swap(swap).await
    }

    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        n: u32,
    ) -> Result<Vec<String>, JournalError> {
        self.journal.list(owner, phase, after, n).await
    }

    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError> {
        self.journal.count_unfinished(owner, before).await
    }

    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError> {
        self.journal.prune(owner, before, limit).await
    }
}
