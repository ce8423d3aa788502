//! Shared commits: the writes that queued during one commit go into the next.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use onceward_storage::queue::{Queue, Size};
use tokio::sync::oneshot;

use super::Swap;
use super::error::source;
use crate::JournalError;

const BATCH: Size = Size { items: 512, bytes: 8 << 20 };
const NEW_ENTRIES: Size = Size { items: 100_000, bytes: 256 << 20 };
/// Higher, so that new work cannot crowd out the recording of an answer.
const CHANGES: Size = Size { items: 2 * NEW_ENTRIES.items, bytes: 2 * NEW_ENTRIES.bytes };
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(super) trait Commit: Send + 'static {
    /// Applies swaps of distinct entries in one transaction. For each that took effect, gives the revision
    /// that it wrote or removed.
    fn commit(&mut self, swaps: &[&Swap]) -> impl Future<Output = Result<Vec<i64>, JournalError>> + Send;
}

#[derive(Debug)]
struct Write {
    swap: Swap,
    queued: Instant,
    reply: oneshot::Sender<Result<bool, JournalError>>,
}

/// The writer is a task of its own, so a caller that is dropped cannot cut a commit short.
#[derive(Debug)]
pub(super) struct Writer(Arc<Queue<Write>>);

impl Writer {
    pub(super) fn start(mut database: impl Commit) -> Self {
        let writer = Self(Arc::new(Queue::new(BATCH)));
        let queue = ClosedOnDrop(writer.0.clone());
        tokio::spawn(async move {
            while let Some(mut batch) = queue.0.next_batch().await {
                while !batch.is_empty() {
                    let mut seen = HashSet::with_capacity(batch.len());
                    let is_first = |it: &mut Write| seen.insert((it.swap.owner.clone(), it.swap.id.clone()));
                    let distinct = batch.extract_if(.., is_first).collect();
                    for alone in commit(&mut database, distinct).await {
                        commit(&mut database, vec![alone]).await;
                    }
                }
            }
        });
        writer
    }

    pub(super) async fn swap(&self, swap: Swap) -> Result<bool, JournalError> {
        let (reply, replied) = oneshot::channel();
        let bytes = swap.new.as_ref().map_or(0, |entry| entry.data.len());
        let limit = if swap.expected.is_none() { NEW_ENTRIES } else { CHANGES };
        self.0.push(Write { swap, queued: Instant::now(), reply }, bytes, limit).map_err(|_| {
            JournalError::Full(source("too many writes are waiting, or the runtime that opened it has ended"))
        })?;
        replied.await.unwrap_or_else(|_| Err(JournalError::Unconfirmed(source("its writer has stopped"))))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// If the writer's runtime ends first, later writes fail instead of waiting for ever.
struct ClosedOnDrop(Arc<Queue<Write>>);

impl Drop for ClosedOnDrop {
    fn drop(&mut self) {
        use futures_util::FutureExt;
        self.0.close();
        while self.0.next_batch().now_or_never().flatten().is_some() {}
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
