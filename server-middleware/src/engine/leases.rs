//! Renews the leases of running attempts from one task, so that a request costs no timer, and a handler that
//! blocks its thread does not stop its own renewal.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

#[cfg(feature = "postgres")]
use super::Owner;
use super::{Engine, lifecycle};
use crate::store::{Guard, RecordId, StoreError, Token, Update};

const SHARDS: usize = 16;

/// A token is random, so it serves as its own hash.
#[derive(Default)]
pub(super) struct Leases([Mutex<HashTable<Held>>; SHARDS]);

struct Held {
    token: Token,
    id: RecordId,
    /// When the last renewal that succeeded was sent; `None` while one is in flight, or renewals are paused.
    renewed: Option<Instant>,
}

impl Leases {
    fn shard(&self, token: Token) -> MutexGuard<'_, HashTable<Held>> {
        self.0[(token.0 >> 32) as usize % SHARDS].lock()
    }

    pub(super) fn hold(&self, token: Token, id: RecordId, since: Instant) {
        self.shard(token)
            .insert_unique(token.0, Held { token, id, renewed: Some(since) }, |held| held.token.0);
    }

    pub(super) fn release(&self, token: Token) {
        if let Ok(entry) = self.shard(token).find_entry(token.0, |held| held.token == token) {
            entry.remove();
        }
    }

    fn put_back(&self, token: Token, renewed: Instant) {
        if let Some(held) = self.shard(token).find_mut(token.0, |held| held.token == token) {
            held.renewed = Some(renewed);
        }
    }

    fn take_older_than(&self, age: Duration) -> Vec<(Token, RecordId, Instant)> {
        let (now, mut due) = (Instant::now(), Vec::new());
        for shard in &self.0 {
            for held in shard.lock().iter_mut() {
                if let Some(renewed) = held.renewed.take_if(|renewed| now - *renewed >= age) {
                    due.push((held.token, held.id.clone(), renewed));
                }
            }
        }
        due
    }
}

pub(super) async fn keep(engine: Weak<Engine>, lease: Duration) {
    loop {
        tokio::time::sleep(lease / 10).await;
        let Some(engine) = engine.upgrade() else { return };
        let due = engine.leases.take_older_than(lease / 4);
        if !due.is_empty() {
            let renew = |(token, id, renewed)| Renewal { engine: engine.clone(), token, renewed }.send(id);
            let renewals: FuturesUnordered<_> = due.into_iter().map(renew).collect();
            tokio::spawn(renewals.collect::<()>());
        }
    }
}

/// Puts its lease back in line when it is dropped, even by a runtime that ends while the handler's goes on.
struct Renewal {
    engine: Arc<Engine>,
    token: Token,
    renewed: Instant,
}

impl Renewal {
    async fn send(mut self, id: RecordId) {
        let sent = Instant::now();
        match extend(&self.engine, id, self.token, self.engine.settings.lease).await {
            Ok(true) => self.renewed = sent,
            Ok(false) => self.engine.leases.release(self.token),
            Err(_) => {}
        }
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        self.engine.leases.put_back(self.token, self.renewed);
    }
}

async fn extend(engine: &Engine, id: RecordId, token: Token, lease: Duration) -> Result<bool, StoreError> {
    let transition = Some(lifecycle::lease(token, lease));
    engine.records.update(Update { transition, ..Update::new(id, Guard::Running(token)) }).await
}

/// Until it is dropped, no renewal writes to the record.
#[cfg(feature = "postgres")]
pub(crate) struct Pause<'a> {
    owner: &'a Owner,
    renewed: Instant,
}

#[cfg(feature = "postgres")]
impl Owner {
    /// Stops renewing the lease, having seen to it that it outlasts `span`. Gives `None` if it is lost.
    pub(crate) async fn pause_renewals(&self, span: Duration) -> Result<Option<Pause<'_>>, StoreError> {
        let (token, lease) = (self.token, self.engine.settings.lease);
        let pause = loop {
            let shard = || self.engine.leases.shard(token);
            let held = shard().find_mut(token.0, |held| held.token == token).map(|held| held.renewed.take());
            match held {
                Some(Some(renewed)) => break Pause { owner: self, renewed },
                Some(None) => tokio::time::sleep(Duration::from_millis(1)).await,
                None => return Ok(None),
            }
        };
        let holds = pause.renewed.elapsed() + span + lease / 4 <= lease
            || extend(&self.engine, self.id.clone(), token, lease.max(span + lease / 2)).await?;
        Ok(holds.then_some(pause))
    }
}

#[cfg(feature = "postgres")]
impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.owner.engine.leases.put_back(self.owner.token, self.renewed);
    }
}
