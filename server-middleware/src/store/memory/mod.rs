//! The store that lives and dies with the process.

mod shard;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use self::shard::Shard;
use super::{
    Claim, Claimed, HistoryChange, Page, Query, Record, RecordId, Selection, State, Store, StoreError,
    StoreErrorKind, Tally, Timestamp, Update,
};

const SHARDS: usize = 64;
/// The most that a record costs beyond its bytes: its slots in tables that may be half empty, and its allocations.
const OVERHEAD: usize = 704;
/// Set aside for each running record, so that even a full store can park it, or settle it with a short answer.
const DEPOSIT: usize = 512;

/// Keeps records in this process: for tests, and for one node that may forget its keys when it restarts.
///
/// It is bounded in bytes. When full it refuses new keys, and never evicts. Clones share their records. Its clock
/// is tokio's, so a test can pause and advance it.
#[derive(Clone)]
pub struct MemoryStore(Arc<Shared>);

struct Shared {
    shards: [Mutex<Shard>; SHARDS],
    hasher: RandomState,
    used: AtomicUsize,
    capacity: usize,
    origin: (Instant, Timestamp),
}

impl MemoryStore {
    /// A store of 256 MiB, which holds about 200,000 responses of 300 bytes.
    pub fn new() -> Self {
        Self::with_capacity(256 << 20)
    }

    /// A store of this many bytes. New keys are refused at seven eighths, to leave room for running handlers.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Arc::new(Shared {
            shards: std::array::from_fn(|_| Mutex::default()),
            hasher: RandomState::new(),
            used: AtomicUsize::new(0),
            capacity: bytes,
            origin: (Instant::now(), SystemTime::now().into()),
        }))
    }

    /// How many of its bytes are taken.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    fn now(&self) -> Timestamp {
        self.0.origin.1 + self.0.origin.0.elapsed()
    }

    fn shard(&self, id: &RecordId) -> (MutexGuard<'_, Shard>, u64) {
        let hash = self.0.hasher.hash_one(id);
        // The tables use the lowest and the highest bits.
        (self.0.shards[(hash >> 32) as usize % SHARDS].lock(), hash)
    }

    fn reserve(&self, bytes: usize, limit: usize) -> Result<(), StoreError> {
        let fits =
            self.0.used.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&sum| sum <= limit));
        fits.map(drop).map_err(|_| {
            StoreError::new(StoreErrorKind::Full, "raise MemoryStore's capacity or shorten the retention")
        })
    }
}

fn size(id: &RecordId, record: &Record) -> usize {
    let fields = [&record.head, &record.request, &record.history, &record.response];
    OVERHEAD + deposit(record.state) + id.as_bytes().len() + fields.into_iter().map(Bytes::len).sum::<usize>()
}

fn deposit(state: State) -> usize {
    if state == State::Running { DEPOSIT } else { 0 }
}

/// How many of the record's bytes the update puts something else in the place of.
fn replaced(record: &Record, update: &Update) -> usize {
    let history = matches!(update.history, Some(HistoryChange::Replace(_)));
    let fields = [
        (update.head.is_some(), &record.head),
        (update.request.is_some(), &record.request),
        (history, &record.history),
        (update.response.is_some(), &record.response),
    ];
    fields.into_iter().filter(|(replaced, _)| *replaced).map(|(_, bytes)| bytes.len()).sum()
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        let (mut shard, hash) = self.shard(&claim.id);
        let now = self.now();
        if let Some(record) = shard.get(hash, &claim.id) {
            return Ok(Claimed::Held(Record { now, ..record.clone() }));
        }
        let (id, record) = (claim.id.clone(), Record::claimed(claim, now));
        self.reserve(size(&id, &record), self.0.capacity / 8 * 7)?;
        shard.insert(hash, id, record);
        Ok(Claimed::Won(now))
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        let (shard, hash) = self.shard(id);
        Ok(shard.get(hash, id).map(|record| Record { now: self.now(), ..record.clone() }))
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        let (mut shard, hash) = self.shard(&update.id);
        let Some(record) = shard.get(hash, &update.id).filter(|record| update.guard.passes(record)) else {
            return Ok(false);
        };
        let added = update.size() + deposit(update.transition.map_or(record.state, |to| to.state));
        let removed = replaced(record, &update) + deposit(record.state);
        if added > removed {
            self.reserve(added - removed, self.0.capacity)?;
        } else {
            self.0.used.fetch_sub(removed - added, Relaxed);
        }
        shard.apply(hash, update, self.now());
        Ok(true)
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        let (now, mut page) = (self.now(), Page::default());
        let (first, mut after) = match query.after.as_deref() {
            None => (0, &[][..]),
            Some([shard, id @ ..]) if usize::from(*shard) < SHARDS => (*shard, id),
            Some(_) => return Err(StoreError::malformed_cursor()),
        };
        for (number, shard) in (0..).zip(&self.0.shards).skip(first.into()) {
            let matching = |(id, _): (&RecordId, _)| (id.as_bytes() > after).then(|| id.clone());
            let mut ids: Vec<_> = shard.lock().select(&query.selection, now).filter_map(matching).collect();
            ids.sort_unstable();
            page.ids.extend(ids.into_iter().take(query.limit - page.ids.len()));
            if let Some(last) = page.ids.last().filter(|_| page.ids.len() == query.limit) {
                page.next = Some([&[number], last.as_bytes()].concat().into());
                break;
            }
            after = &[];
        }
        Ok(page)
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        let (now, mut tally) = (self.now(), Tally::default());
        for shard in &self.0.shards {
            for (_, record) in shard.lock().select(&selection, now) {
                tally.count += 1;
                tally.overdue = tally.overdue.max(now.since(record.due));
            }
        }
        Ok(tally)
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        let (now, mut reaped) = (self.now(), 0);
        for shard in &self.0.shards {
            let mut shard = shard.lock();
            while reaped < limit
                && let Some((id, record)) = shard.pop_expired(now)
            {
                self.0.used.fetch_sub(size(&id, &record), Relaxed);
                reaped += 1;
            }
            shard.shrink();
        }
        Ok(reaped)
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("used", &self.used()).field("capacity", &self.0.capacity).finish()
    }
}
