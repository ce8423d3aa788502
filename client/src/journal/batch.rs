//! Shared commits: the writes that queued during one commit go into the next.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use onceward_storage::queue::Size;

use super::Swap;
use super::error::source;
use super::worker::{Reply, Worker};
use crate::JournalError;

const NEW_ENTRIES: Size = Size { items: 100_000, bytes: 256 << 20 };
/// Higher, so that new work cannot crowd out the recording of an answer.
const CHANGES: Size = Size { items: 2 * NEW_ENTRIES.items, bytes: 2 * NEW_ENTRIES.bytes };
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(super) trait Commit: Send + 'static {
    /// Applies swaps of distinct entries in one transaction. For each that took effect, gives the revision
    /// that it wrote or removed.
    fn commit(&mut self, swaps: &[&Swap]) -> impl Future<Output = Result<Vec<i64>, JournalError>> + Send;
}

struct Write {
    swap: Swap,
    queued: Instant,
    reply: Reply<bool>,
}

#[derive(Debug)]
pub(super) struct Writer(Worker<(Swap, Instant), bool>);

impl Writer {
    pub(super) fn start(mut database: impl Commit) -> Self {
        Self(Worker::start(|batches| async move {
            while let Some(batch) = batches.next().await {
                let write = |((swap, queued), reply)| Write { swap, queued, reply };
                let mut batch: Vec<_> = batch.into_iter().map(write).collect();
                while !batch.is_empty() {
                    let mut seen = HashSet::with_capacity(batch.len());
                    let is_first = |it: &mut Write| seen.insert((it.swap.owner.clone(), it.swap.id.clone()));
                    let distinct = batch.extract_if(.., is_first).collect();
                    for alone in commit(&mut database, distinct).await {
                        commit(&mut database, vec![alone]).await;
                    }
                }
            }
        }))
    }

    pub(super) async fn swap(&self, swap: Swap) -> Result<bool, JournalError> {
        let bytes = swap.new.as_ref().map_or(0, |entry| entry.data.len());
        let limit = if swap.expected.is_none() { NEW_ENTRIES } else { CHANGES };
        self.0.ask((swap, Instant::now()), bytes, limit).await
    }
}

/// Answers the writes, or hands them back to be tried one by one, so that a bad one fails alone.
async fn commit(database: &mut impl Commit, mut writes: Vec<Write>) -> Vec<Write> {
    for late in writes.extract_if(.., |write| write.queued.elapsed() > LONGEST_WAIT) {
        _ = late.reply.send(Err(JournalError::Locked(source("a write waited 10 s for its turn"))));
    }
    if writes.is_empty() {
        return writes;
    }
    let swaps: Vec<_> = writes.iter().map(|write| &write.swap).collect();
    let started = Instant::now();
    let applied = database.commit(&swaps).await.map(HashSet::<i64>::from_iter);
    metrics::histogram!("onceward_client_journal_commit_seconds").record(started.elapsed());
    metrics::histogram!("onceward_client_journal_batch_size").record(writes.len() as f64);
    if writes.len() > 1 && applied.as_ref().is_err_and(|it| !matches!(it, JournalError::Unconfirmed(_))) {
        return writes;
    }
    for Write { swap, reply, .. } in writes {
        let revision = swap.new.map(|entry| entry.revision).or(swap.expected);
        let took_effect = |applied: &HashSet<i64>| revision.is_some_and(|it| applied.contains(&it));
        _ = reply.send(applied.as_ref().map(took_effect).map_err(Clone::clone));
    }
    Vec::new()
}
