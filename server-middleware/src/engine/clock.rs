//! Time: the store's clock as seen from here, and time limits.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::future::poll_immediate;
use tokio::time::Instant;

use crate::store::Timestamp;

/// Bounds on the store's clock, from one reading of it. This node's wall clock plays no part.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StoreClock {
    pub(super) reading: Timestamp,
    pub(crate) asked: Instant,
    pub(super) answered: Instant,
}

impl StoreClock {
    pub(super) fn new(reading: Timestamp, asked: Instant) -> Self {
        Self { reading, asked, answered: Instant::now() }
    }

    /// The store's clock shows at least this.
    pub(crate) fn earliest(&self) -> Timestamp {
        self.reading + self.answered.elapsed()
    }

    /// At that instant, the store's clock shows at most this.
    pub(crate) fn latest_at(&self, instant: Instant) -> Timestamp {
        self.reading + instant.duration_since(self.asked)
    }
}

/// Gives `None` if the time runs out. Work that is ready at once costs no timer.
pub(crate) async fn within<F: Future>(
    limit: impl FnOnce() -> Duration,
    mut work: Pin<&mut F>,
) -> Option<F::Output> {
    match poll_immediate(work.as_mut()).await {
        Some(output) => Some(output),
        None => pin!(tokio::time::timeout(limit(), work)).await.ok(),
    }
}

/// Pauses that double up to a cap, with jitter so that nodes do not move in step.
pub(crate) fn backoff(first: Duration, cap: Duration, tries: u32) -> Duration {
    first.saturating_mul(1 << tries.min(24)).min(cap).mul_f64(rand::random_range(0.5..=1.0))
}
