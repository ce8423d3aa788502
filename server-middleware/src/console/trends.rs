//! This node's recent past, from samples of its running totals.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::view::Moment;
use crate::engine::Engine;
use crate::engine::signals::{Reception, Snapshot};

/// Stands among the kinds of drift, and is 1 if the reconciliation missed records.
pub(super) const INCOMPLETE: &str = "incomplete";
const POINTS: usize = 240;
/// Requests that repeated an earlier one, and did not repeat its work.
const DUPLICATES: [Reception; 4] =
    [Reception::Replayed, Reception::InProgress, Reception::Resumed, Reception::Parked];

pub(super) struct Trends {
    engine: Arc<Engine>,
    interval: Duration,
    /// Oldest first, and never empty.
    samples: Mutex<VecDeque<Sample>>,
    sampler: Once,
}

struct Sample {
    at: Instant,
    totals: Snapshot,
}

#[derive(Serialize)]
pub(super) struct Node {
    /// From the oldest sample until now.
    pub(super) window: Figures,
    /// From each sample to the next, oldest first.
    pub(super) points: Vec<Figures>,
    /// The window's requests, by result.
    pub(super) results: BTreeMap<&'static str, u64>,
    pub(super) observes: bool,
    pub(super) reconciled_at: Option<Moment>,
    pub(super) drift: BTreeMap<&'static str, u64>,
}

#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) seconds: f64,
    /// Fresh requests and their duplicates. Those that were turned away are neither.
    pub(super) requests: u64,
    pub(super) duplicates: u64,
    pub(super) duplicate_rate: Option<f64>,
    pub(super) store_p99_seconds: Option<f64>,
    pub(super) drift: Option<u64>,
}

impl Trends {
    pub(super) fn new(engine: Arc<Engine>, interval: Duration) -> Arc<Self> {
        let samples = Mutex::new([Sample::of(&engine)].into());
        let trends = Arc::new(Self { engine, interval, samples, sampler: Once::new() });
        if tokio::runtime::Handle::try_current().is_ok() {
            trends.start();
        }
        trends
    }

    /// A router may be built outside a runtime. Sampling then starts with the first look.
    fn start(self: &Arc<Self>) {
        self.sampler.call_once(|| drop(tokio::spawn(Self::sample(Arc::downgrade(self), self.interval))));
    }

    async fn sample(trends: Weak<Self>, interval: Duration) {
        loop {
            sleep(interval).await;
            let Some(trends) = trends.upgrade() else { return };
            let mut samples = trends.samples.lock();
            if samples.len() > POINTS {
                samples.pop_front();
            }
            samples.push_back(Sample::of(&trends.engine));
        }
    }

    pub(super) fn node(self: &Arc<Self>) -> Node {
        self.start();
        let samples = self.samples.lock();
        let (oldest, now) = (&samples[0], Sample::of(&self.engine));
        let drift = now.totals.drift.as_ref();
        Node {
            window: now.since(oldest),
            points: samples.iter().zip(samples.iter().skip(1)).map(|(from, to)| to.since(from)).collect(),
            results: Reception::ALL.map(|result| (result.as_str(), now.count_since(oldest, result))).into(),
            observes: now.totals.observes,
            reconciled_at: drift.map(|drift| drift.at.into()),
            drift: drift.iter().flat_map(|drift| drift.counts.clone()).collect(),
        }
    }
}

impl Sample {
    fn of(engine: &Engine) -> Self {
        Self { at: Instant::now(), totals: engine.signals.snapshot() }
    }

    fn count_since(&self, earlier: &Self, result: Reception) -> u64 {
        self.totals.requests[result as usize] - earlier.totals.requests[result as usize]
    }

    fn since(&self, earlier: &Self) -> Figures {
        let duplicates = DUPLICATES.into_iter().map(|result| self.count_since(earlier, result)).sum();
        let requests = self.count_since(earlier, Reception::Fresh) + duplicates;
        let p99 = self.totals.store.quantile_since(&earlier.totals.store, 0.99);
        Figures {
            seconds: (self.at - earlier.at).as_secs_f64(),
            requests,
            duplicates,
            duplicate_rate: (requests > 0).then(|| duplicates as f64 / requests as f64),
            store_p99_seconds: p99.map(|p99| p99.as_secs_f64()),
            drift: self.totals.drift.as_ref().map(|drift| {
                drift.counts.iter().filter(|(kind, _)| *kind != INCOMPLETE).map(|(_, count)| count).sum()
            }),
        }
    }
}
