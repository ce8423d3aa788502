//! Every journal passes the suite, and flawed ones do not.

use std::time::SystemTime;

use onceward_client::journal::{Entry, Journal, Phase, Swap, conformance};
use onceward_client::{JournalError, MemoryJournal};

use crate::support::*;

on_every_journal!(keeps_every_rule);

async fn keeps_every_rule<J: Journal>(open: impl AsyncFn() -> J) {
    conformance::run(open().await, open().await).await.unwrap();
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Flaw {
    ReadsThenWrites,
    IgnoresTheRevision,
    FoldsCase,
    ListsNewestFirst,
    CountsEverything,
    PrunesEverything,
    DoesNotConfirmInserts,
}

#[derive(Clone)]
pub(super) struct Flawed(pub(super) MemoryJournal, pub(super) Flaw);

impl Flawed {
    fn id(&self, id: &str) -> String {
        if self.1 == Flaw::FoldsCase { id.to_lowercase() } else { id.to_owned() }
    }

    fn before(&self, flaw: Flaw, before: SystemTime) -> SystemTime {
        if self.1 == flaw { SystemTime::now() } else { before }
    }
}

#[async_trait::async_trait]
impl Journal for Flawed {
    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        self.0.get(owner, &self.id(id)).await
    }

    async fn swap(&self, mut swap: Swap) -> Result<bool, JournalError> {
        swap.id = self.id(&swap.id).into();
        let revision = async || self.0.get(&swap.owner, &swap.id).await.unwrap().map(|it| it.revision);
        let expected = match self.1 {
            Flaw::ReadsThenWrites if revision().await == swap.expected => {
                tokio::task::yield_now().await;
                revision().await
            }
            Flaw::IgnoresTheRevision if swap.expected.is_some() => revision().await.or(swap.expected),
            _ => swap.expected,
        };
        let swapped = self.0.swap(Swap { expected, ..swap }).await;
        if self.1 == Flaw::DoesNotConfirmInserts && expected.is_none() {
            return Err(JournalError::Unconfirmed(std::sync::Arc::new(std::io::Error::other("cut off"))));
        }
        swapped
    }

    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        limit: u32,
    ) -> Result<Vec<String>, JournalError> {
        let mut ids = self.0.list(owner, phase, after, limit).await?;
        if self.1 == Flaw::ListsNewestFirst {
            ids.reverse();
        }
        Ok(ids)
    }

    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError> {
        self.0.count_unfinished(owner, self.before(Flaw::CountsEverything, before)).await
    }

    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError> {
        self.0.prune(owner, self.before(Flaw::PrunesEverything, before), limit).await
    }
}

#[tokio::test]
async fn the_suite_catches_each_flaw() {
    for (flaw, rule) in [
        (Flaw::ReadsThenWrites, "one_of_racing_swaps_wins"),
        (Flaw::IgnoresTheRevision, "only_the_expected_revision_is_swapped"),
        (Flaw::FoldsCase, "owners_and_ids_are_exact_bytes"),
        (Flaw::ListsNewestFirst, "pages_follow_the_order_of_bytes"),
        (Flaw::CountsEverything, "only_old_unfinished_entries_are_counted"),
        (Flaw::PrunesEverything, "only_old_closed_entries_are_pruned"),
    ] {
        let journal = Flawed(MemoryJournal::new(), flaw);
        let report = conformance::run(journal.clone(), journal).await.unwrap_err();
        assert!(report.broken.iter().any(|(broken, _)| *broken == rule), "{flaw:?}: {report}");
    }
    let unshared = conformance::run(MemoryJournal::new(), MemoryJournal::new()).await.unwrap_err();
    assert_eq!(unshared.broken[0].0, "entries_are_read_as_written");
}
