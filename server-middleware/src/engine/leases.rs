//! Renews the leases of running attempts from one task, so that a request costs no timer, and a handler that
//! blocks its thread does not stop its own renewal.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{Engine, lifecycle};
use crate::store::{Guard, RecordId, Token, Update};

const SHARDS: usize = 16;

/// A token is random, so it serves as its own hash.
#[derive(Default)]
pub(super) struct Leases([Mutex<HashTable<Held>>; SHARDS]);

struct Held {
    token: Token,
    id: RecordId,
    /// When the last renewal that succeeded was sent; `None` while one is in flight.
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
            let renewals: FuturesUnordered<_> =
                due.into_iter().map(|held| renew(engine.clone(), held)).collect();
            tokio::spawn(renewals.collect::<()>());
        }
    }
}

async fn renew(engine: Arc<Engine>, (token, id, before): (Token, RecordId, Instant)) {
    let transition = Some(lifecycle::lease(token, engine.settings.lease));
    let sent = Instant::now();
    match engine.records.update(Update { transition, ..Update::new(id, Guard::Running(token)) }).await {
        Ok(false) => engine.leases.release(token),
        result => {
            if let Some(held) = engine.leases.shard(token).find_mut(token.0, |held| held.token == token) {
                held.renewed = Some(if result.is_ok() { sent } else { before });
            }
        }
    }
}
