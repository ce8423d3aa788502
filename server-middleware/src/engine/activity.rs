//! Counts the work that a shutdown has to wait for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Activity {
    busy: AtomicUsize,
    draining: AtomicBool,
    idle: Notify,
}

/// Holds up a drain until it is dropped.
pub(super) struct Busy(Arc<Activity>);

impl Activity {
    pub(super) fn extend(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, SeqCst);
        Busy(self.clone())
    }

    /// Counts first and looks second, so that a drain either sees this work or is seen by it.
    pub(super) fn begin(self: &Arc<Self>) -> Option<Busy> {
        Some(self.extend()).filter(|_| !self.is_draining())
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(SeqCst)
    }

    pub(super) async fn drain(&self) {
        self.draining.store(true, SeqCst);
        loop {
            let idle = self.idle.notified();
            if self.busy.load(SeqCst) == 0 {
                return;
            }
            idle.await;
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.busy.fetch_sub(1, SeqCst) == 1 && self.0.is_draining() {
            self.0.idle.notify_waiters();
        }
    }
}
