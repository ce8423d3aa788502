//! A task that serves a queue in batches. A caller that is dropped, or left unpolled, cannot hold it up.

use std::sync::Arc;

use futures_util::FutureExt;
use onceward_storage::queue::{Queue, Size};
use tokio::sync::oneshot;

use super::error::source;
use crate::JournalError;

const BATCH: Size = Size { items: 512, bytes: 8 << 20 };

pub(super) type Reply<A> = oneshot::Sender<Result<A, JournalError>>;

/// Takes questions `Q`, and gives answers `A`. The task ends once this is dropped and the queue is empty.
#[derive(Debug)]
pub(super) struct Worker<Q, A>(Arc<Queue<(Q, Reply<A>)>>);

/// The task's end of the queue.
pub(super) struct Batches<Q, A>(Worker<Q, A>);

impl<Q, A> Worker<Q, A> {
    pub(super) fn start<F>(serve: impl FnOnce(Batches<Q, A>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let queue = Arc::new(Queue::new(BATCH));
        tokio::spawn(serve(Batches(Self(queue.clone()))));
        Self(queue)
    }

    pub(super) async fn ask(&self, question: Q, bytes: usize, limit: Size) -> Result<A, JournalError> {
        let (reply, replied) = oneshot::channel();
        self.0.push((question, reply), bytes, limit).map_err(|_| {
            JournalError::Full(source("too many calls are waiting, or the runtime that opened it has ended"))
        })?;
        replied.await.unwrap_or_else(|_| Err(JournalError::Unconfirmed(source("its task has stopped"))))
    }
}

impl<Q, A> Drop for Worker<Q, A> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<Q, A> Batches<Q, A> {
    pub(super) async fn next(&self) -> Option<Vec<(Q, Reply<A>)>> {
        self.0.0.next_batch().await
    }
}

/// If the task's runtime ends first, callers get an error instead of waiting for ever.
impl<Q, A> Drop for Batches<Q, A> {
    fn drop(&mut self) {
        self.0.0.close();
        while self.next().now_or_never().flatten().is_some() {}
    }
}
