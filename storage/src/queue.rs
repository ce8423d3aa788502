//! Group commit: whatever queued while the last commit was in flight goes into the next one.
//!
//! There is no timer, so a lone write never waits for company.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A queue falls behind when an item has waited this long.
const LATE: Duration = Duration::from_secs(1);
/// It has caught up once no item has waited a quarter of that, for this long. One quick batch proves nothing, since
/// it may only have followed another.
const CALM: Duration = Duration::from_secs(5);
/// How often a worker lets other tasks run before it takes a batch, while they go on adding to it.
const TURNS: usize = 2;
/// After this many lone items in a row it stops doing so, until it finds more than one.
const QUIET: u32 = 8;

/// A bound on a number of items and on their bytes. One item always fits, whatever its size.
#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    /// How many items.
    pub items: usize,
    /// Their bytes, added up.
    pub bytes: usize,
}

impl Size {
    fn try_add(&mut self, bytes: usize, limit: Size) -> bool {
        let fits = self.items == 0 || (self.items < limit.items && self.bytes + bytes <= limit.bytes);
        if fits {
            *self = Size { items: self.items + 1, bytes: self.bytes + bytes };
        }
        fits
    }
}

/// The item was not queued: the queue is at its limit, or closed.
#[derive(Debug, thiserror::Error)]
#[error("too many writes are waiting")]
pub struct Full;

/// A queue that any number of workers drain in batches.
#[derive(Debug)]
pub struct Queue<T> {
    waiting: Mutex<Waiting<T>>,
    ready: Notify,
    batch: Size,
}

#[derive(Debug)]
struct Waiting<T> {
    /// With their bytes, and when they came.
    items: VecDeque<(T, usize, Instant)>,
    size: Size,
    /// How many of the latest batches in a row held one item.
    lone: u32,
    behind_until: Option<Instant>,
    closed: bool,
}

impl<T> Waiting<T> {
    fn is_behind(&mut self) -> bool {
        self.behind_until.take_if(|until| *until <= Instant::now());
        self.behind_until.is_some()
    }
}

impl<T> Queue<T> {
    /// Makes a queue whose batches are no larger than `batch`.
    pub fn new(batch: Size) -> Self {
        let waiting = Waiting {
            items: VecDeque::new(),
            size: Size::default(),
            lone: 0,
            behind_until: None,
            closed: false,
        };
        Self { waiting: Mutex::new(waiting), ready: Notify::new(), batch }
    }

    /// Adds an item unless the queue would grow past `limit`. Work that matters more can pass a higher one.
    pub fn push(&self, item: T, bytes: usize, limit: Size) -> Result<(), Full> {
        let mut waiting = self.waiting.lock();
        if waiting.closed || !waiting.size.try_add(bytes, limit) {
            return Err(Full);
        }
        waiting.items.push_back((item, bytes, Instant::now()));
        let was_empty = waiting.items.len() == 1;
        drop(waiting);
        if was_empty {
            // The worker that ran last has the warm connection.
            self.ready.notify_last();
        }
        Ok(())
    }

    /// The limit for work that can be refused: while the queue is behind, a longer one would only make it wait.
    pub fn shed(&self, limit: Size) -> Size {
        if self.waiting.lock().is_behind() {
            Size { items: self.batch.items.min(limit.items), ..limit }
        } else {
            limit
        }
    }

    /// Waits for items, and takes as many as fit in a batch. Gives `None` once closed and empty.
    pub async fn next_batch(&self) -> Option<Vec<T>> {
        loop {
            self.gather().await;
            let (batch, left, closed) = self.take();
            if left || closed {
                self.ready.notify_one();
            }
            if !batch.is_empty() {
                return Some(batch);
            }
            if closed {
                return None;
            }
            self.ready.notified().await;
        }
    }

    /// Lets the tasks that are ready add their items first. A woken worker would otherwise run ahead of them.
    async fn gather(&self) {
        let mut seen = 0;
        for _ in 0..TURNS {
            let (waiting, lone) = {
                let waiting = self.waiting.lock();
                (waiting.size.items, waiting.lone)
            };
            if waiting <= seen || lone >= QUIET || waiting >= self.batch.items {
                return;
            }
            seen = waiting;
            tokio::task::yield_now().await;
        }
    }

    fn take(&self) -> (Vec<T>, bool, bool) {
        let mut waiting = self.waiting.lock();
        let late = if waiting.is_behind() { LATE / 4 } else { LATE };
        if waiting.items.front().is_some_and(|(.., came)| came.elapsed() >= late) {
            waiting.behind_until = Some(Instant::now() + CALM);
        }
        let mut taken = Size::default();
        let count =
            waiting.items.iter().take_while(|(_, bytes, _)| taken.try_add(*bytes, self.batch)).count();
        waiting.size = Size { items: waiting.size.items - count, bytes: waiting.size.bytes - taken.bytes };
        if count > 0 {
            waiting.lone = if count == 1 { QUIET.min(waiting.lone + 1) } else { 0 };
        }
        let batch = waiting.items.drain(..count).map(|(item, ..)| item).collect();
        (batch, !waiting.items.is_empty(), waiting.closed)
    }

    /// Refuses new items, and lets the workers end once the rest are taken.
    pub fn close(&self) {
        self.waiting.lock().closed = true;
        self.ready.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Size = Size { items: 4, bytes: 100 };

    #[tokio::test]
    async fn batches_keep_order_and_their_bounds() {
        let queue = Queue::new(Size { items: 2, bytes: 50 });
        for (item, bytes) in [(1, 60), (2, 1), (3, 1), (4, 1)] {
            queue.push(item, bytes, LIMIT).unwrap();
        }
        assert!(queue.push(5, 1, LIMIT).is_err());
        queue.close();
        for batch in [Some(vec![1]), Some(vec![2, 3]), Some(vec![4]), None] {
            assert_eq!(queue.next_batch().await, batch);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_queue_that_is_behind_sheds_until_it_has_caught_up() {
        let queue = Queue::new(Size { items: 2, bytes: 50 });
        for (waits_ms, room) in [(900, 4), (1000, 2), (10, 2), (4000, 2), (900, 2), (200, 2)] {
            queue.push((), 1, LIMIT).unwrap();
            tokio::time::advance(Duration::from_millis(waits_ms)).await;
            queue.next_batch().await;
            assert_eq!(queue.shed(LIMIT).items, room, "after {waits_ms} ms");
        }
        tokio::time::advance(CALM).await;
        assert_eq!(queue.shed(LIMIT).items, 4);
    }

    #[tokio::test]
    async fn bytes_are_bounded_but_one_item_always_fits() {
        let queue = Queue::new(LIMIT);
        queue.push(1, 500, LIMIT).unwrap();
        assert!(queue.push(2, 1, LIMIT).is_err());
        queue.next_batch().await;
        queue.push(2, 1, LIMIT).unwrap();
    }
}
