use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::error::source;
use super::{Entry, Journal, Phase, Swap};
use crate::JournalError;

/// A journal that dies with its process: for tests, and for calls whose key is kept elsewhere.
///
/// Clones share their entries. A full one refuses new entries, and never evicts.
#[derive(Debug, Clone)]
pub struct MemoryJournal {
    inner: Arc<Mutex<Inner>>,
    max_bytes: usize,
}

#[derive(Debug, Default)]
struct Inner {
    owners: BTreeMap<Arc<str>, Entries>,
    bytes: usize,
}

/// The entries of each phase. An id is in at most one.
type Entries = [BTreeMap<Arc<str>, Entry>; 2];

impl MemoryJournal {
    /// Makes an empty journal that holds up to 256 MiB.
    pub fn new() -> Self {
        Self::with_max_bytes(256 << 20)
    }

    /// Makes an empty journal that takes no new entry above about this many bytes.
    pub fn with_max_bytes(max_bytes: usize) -> Self {
        Self { inner: Arc::default(), max_bytes }
    }
}

impl Default for MemoryJournal {
    fn default() -> Self {
        Self::new()
    }
}

fn size(id: &str, entry: &Entry) -> usize {
    2 * size_of::<Entry>() + id.len() + entry.data.len()
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        let inner = self.inner.lock();
        Ok(inner.owners.get(owner).into_iter().flatten().find_map(|phase| phase.get(id)).cloned())
    }

    async fn swap(&self, Swap { owner, id, expected, new }: Swap) -> Result<bool, JournalError> {
        let Inner { owners, bytes } = &mut *self.inner.lock();
        let entries = owners.entry(owner).or_default();
        let old = entries.iter().find_map(|phase| phase.get(&id));
        if old.map(|entry| entry.revision) != expected {
            return Ok(false);
        }
        let after = *bytes + new.as_ref().map_or(0, |it| size(&id, it)) - old.map_or(0, |it| size(&id, it));
        match old.map(|entry| entry.state.phase()) {
            Some(phase) => drop(entries[phase as usize].remove(&id)),
            None if after > self.max_bytes => {
                return Err(JournalError::Full(source(format!("it holds at most {} bytes", self.max_bytes))));
            }
            None => {}
        }
        if let Some(entry) = new {
            entries[entry.state.phase() as usize].insert(id, entry);
        }
        *bytes = after;
        Ok(true)
    }

    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        limit: u32,
    ) -> Result<Vec<String>, JournalError> {
        let inner = self.inner.lock();
        let Some(entries) = inner.owners.get(owner) else { return Ok(Vec::new()) };
        let above = entries[phase as usize].range::<str, _>((Excluded(after), Unbounded));
        Ok(above.take(limit as usize).map(|(id, _)| id.to_string()).collect())
    }

    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError> {
        let inner = self.inner.lock();
        let Some(entries) = inner.owners.get(owner) else { return Ok(0) };
        Ok(entries[Phase::Unfinished as usize].values().filter(|entry| entry.time < before).count() as u64)
    }

    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError> {
        let Inner { owners, bytes } = &mut *self.inner.lock();
        let Some(entries) = owners.get_mut(owner) else { return Ok(0) };
        let old = entries[Phase::Closed as usize].extract_if(.., |_, entry| entry.time < before);
        let mut pruned = 0;
        for (id, entry) in old.take(limit as usize) {
            *bytes -= size(&id, &entry);
            pruned += 1;
        }
        Ok(pruned)
    }
}
