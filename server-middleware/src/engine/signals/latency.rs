//! A histogram of durations, with eight buckets for each doubling from a microsecond to a minute.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const BUCKETS: usize = 8 * 24;

pub(super) struct Histogram([AtomicU64; BUCKETS]);

/// A histogram's counts at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Latencies([u64; BUCKETS]);

impl Default for Histogram {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }
}

impl Histogram {
    pub(super) fn record(&self, took: Duration) {
        let micros = took.as_micros().min(u32::MAX.into()) as usize;
        let shift = (micros | 8).ilog2() as usize - 3;
        self.0[(shift * 8 + (micros >> shift)).min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    pub(super) fn read(&self) -> Latencies {
        Latencies(self.0.each_ref().map(|count| count.load(Relaxed)))
    }
}

#[cfg_attr(not(feature = "console"), allow(dead_code, reason = "only the console reads it"))]
impl Latencies {
    /// The quantile of what was recorded after `earlier`, too high by at most an eighth or a microsecond.
    pub(crate) fn quantile_since(&self, earlier: &Self, quantile: f64) -> Option<Duration> {
        let counts = || self.0.iter().zip(&earlier.0).map(|(now, before)| now - before);
        let (rank, mut seen) = ((counts().sum::<u64>() as f64 * quantile).ceil().max(1.0) as u64, 0);
        let bucket = counts().position(|count| {
            seen += count;
            seen >= rank
        })?;
        let shift = (bucket / 8).saturating_sub(1);
        Some(Duration::from_micros(((bucket - shift * 8 + 1) << shift) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_just_above_the_true_one() {
        let histogram = Histogram::default();
        for slow in [0, 7, 8, 15, 16, 999, 1024, 250_000, 5_000_000].map(Duration::from_micros) {
            let before = histogram.read();
            assert_eq!(before.quantile_since(&before, 0.99), None);
            (0..100).for_each(|call| histogram.record(if call < 98 { Duration::ZERO } else { slow }));
            let p99 = histogram.read().quantile_since(&before, 0.99).unwrap();
            assert!(slow < p99 && p99 <= slow + slow / 8 + Duration::from_micros(1), "{slow:?} gave {p99:?}");
        }
    }
}
