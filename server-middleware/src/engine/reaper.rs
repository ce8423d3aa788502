//! Deletes what has outlived its retention, and deals with what nobody came back for.

use std::sync::Weak;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::Instant;

use super::Engine;
use super::lifecycle::{self, Meeting};
use crate::format::Head;
use crate::store::{RecordId, Selection, State, StoreError};

const BATCH: usize = 1000;
const CONCURRENCY: usize = 32;
const PASSES_PER_CENSUS: u64 = 3;

/// A failed pass has raised its alert, and the next one tries again.
pub(super) async fn run(engine: Weak<Engine>, interval: Duration) {
    let mut behind = false;
    for pass in 0_u64.. {
        if !behind {
            tokio::time::sleep(interval.mul_f64(rand::random_range(0.8..=1.0))).await;
        }
        let Some(engine) = engine.upgrade().filter(|engine| !engine.is_draining()) else { return };
        engine.sweep(State::Running).await;
        engine.sweep(State::Pending).await;
        behind = engine.reap_until(Instant::now() + interval).await;
        if pass.is_multiple_of(PASSES_PER_CENSUS) {
            engine.take_census().await;
        }
    }
}

/// A node can die between parking a record and its alert, so parked records are announced until they are resolved.
///
/// The first pass comes at a random moment, so that nodes that live shorter than the interval still make some.
pub(super) async fn remind(engine: Weak<Engine>, interval: Duration) {
    tokio::time::sleep(interval.mul_f64(rand::random())).await;
    while let Some(engine) = engine.upgrade().filter(|engine| !engine.is_draining()) {
        engine.sweep(State::Parked).await;
        drop(engine);
        tokio::time::sleep(interval).await;
    }
}

impl Engine {
    /// Says whether more is left.
    async fn reap_until(&self, deadline: Instant) -> bool {
        while self.records.reap(BATCH).await.is_ok_and(|reaped| reaped >= BATCH) {
            if Instant::now() >= deadline || self.is_draining() {
                return true;
            }
            tokio::task::yield_now().await;
        }
        false
    }

    /// Parks, releases or announces the records in this state that are overdue.
    pub(crate) async fn sweep(&self, state: State) {
        let ids = self.records.ids(Selection::Due(self.namespace, state));
        let visit = |id: Result<RecordId, StoreError>| async move {
            if let Ok(id) = id
                && let Err(error) = self.sweep_one(&id).await
            {
                self.records.report(&error, None, &id);
            }
        };
        ids.for_each_concurrent(CONCURRENCY, visit).await;
    }

    async fn sweep_one(&self, id: &RecordId) -> Result<bool, StoreError> {
        let Some(record) = self.records.read(id).await? else { return Ok(false) };
        let (head, scope) = Head::decode(&record.head)?;
        match lifecycle::meet(&record, &head, &head.fingerprint) {
            Meeting::Park(cause) => self.park(id, &record, cause).await,
            Meeting::TakeOver if record.state == State::Running => {
                self.release_lapsed(id, &record, &head, record.due).await
            }
            Meeting::Parked
                if record.due + self.settings.reminder_interval <= record.now && !self.is_draining() =>
            {
                let detail = format!("parked {} s ago", record.now.since(record.due).as_secs());
                self.alerts.remind(scope, id.key(), &detail).await;
                Ok(false)
            }
            _ => Ok(false),
        }
    }
}
