//! Starts the engine's tasks, and starts them again if their runtime has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Engine, leases, reaper};

/// Whether the tasks are alive.
#[derive(Default)]
pub(super) struct Workers(Arc<AtomicBool>);

/// A runtime that ends drops its tasks, and this with them.
struct Alive(Arc<AtomicBool>);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

impl Engine {
    /// Every attempt calls this first, since a router may be built outside a runtime, or outlive one.
    pub(super) fn start_workers(self: &Arc<Self>) {
        let alive = &self.workers.0;
        if alive.load(Relaxed) || alive.swap(true, Relaxed) {
            return;
        }
        let (alive, keep) = (Alive(alive.clone()), leases::keep(Arc::downgrade(self), self.settings.lease));
        tokio::spawn(async move {
            let _alive = alive;
            keep.await;
        });
        if let Some(interval) = self.settings.reaper_interval {
            tokio::spawn(reaper::run(Arc::downgrade(self), interval));
            tokio::spawn(reaper::remind(Arc::downgrade(self), self.settings.reminder_interval));
        }
    }
}
