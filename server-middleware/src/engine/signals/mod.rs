//! The server's metrics, and this node's own totals for the console. Every series has the label `namespace`, and
//! no other label holds anything but a fixed word. `docs/operations.md` lists them.

mod latency;
mod words;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

pub(crate) use latency::Latencies;
use onceward_protocol::ProblemCode;
use onceward_storage::series::Series;
use parking_lot::Mutex;

pub(crate) use words::{Reception, StoreCall};

use self::latency::Histogram;
use super::AlertKind;

const RECEPTIONS: usize = Reception::ALL.len();

pub(crate) struct Signals {
    namespace: String,
    requests: [(Series, AtomicU64); RECEPTIONS],
    store_seconds: [Series; StoreCall::ALL.len()],
    latency: Histogram,
    observes: AtomicBool,
    drift: Mutex<Option<Drift>>,
}

/// This node's totals since it started.
#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "console"), allow(dead_code, reason = "only the console reads it"))]
pub(crate) struct Snapshot {
    /// Indexed by `Reception as usize`. Observed requests are not among them.
    pub(crate) requests: [u64; RECEPTIONS],
    /// Of claims and updates, which are what requests wait for.
    pub(crate) store: Latencies,
    pub(crate) observes: bool,
    pub(crate) drift: Option<Drift>,
}

/// What the latest reconciliation found.
#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "console"), allow(dead_code, reason = "only the console reads it"))]
pub(crate) struct Drift {
    pub(crate) at: SystemTime,
    pub(crate) counts: Vec<(&'static str, u64)>,
}

impl Signals {
    pub(super) fn new(namespace: &str) -> Self {
        let series = |name, label| Series::new(name, ("namespace", namespace), Some(label));
        let requests = |result: Reception| series("onceward_requests_total", ("result", result.as_str()));
        Self {
            namespace: namespace.to_owned(),
            requests: Reception::ALL.map(|result| (requests(result), AtomicU64::new(0))),
            store_seconds: StoreCall::ALL
                .map(|call| series("onceward_store_seconds", ("call", call.as_str()))),
            latency: Histogram::default(),
            observes: AtomicBool::new(false),
            drift: Mutex::new(None),
        }
    }

    pub(crate) fn request(&self, result: Reception) {
        let (series, total) = &self.requests[result as usize];
        series.count(1);
        total.fetch_add(1, Relaxed);
    }

    pub(crate) fn observed(&self, result: Reception) {
        self.labelled("onceward_observed_requests_total", "result", result.as_str()).count(1);
    }

    pub(crate) fn route_observes(&self) {
        self.observes.store(true, Relaxed);
        self.announce();
    }

    pub(crate) fn problem(&self, code: ProblemCode) {
        self.labelled("onceward_problems_total", "code", code.as_str()).count(1);
    }

    pub(super) fn takeover(&self, by_completer: bool) {
        self.takeovers(by_completer).count(1);
    }

    pub(super) fn alert(&self, kind: AlertKind) {
        self.alerts(kind).count(1);
    }

    pub(super) fn store_call(&self, call: StoreCall, took: Duration, failed: bool) {
        self.store_seconds[call as usize].record(took.as_secs_f64());
        if matches!(call, StoreCall::Claim | StoreCall::Update) {
            self.latency.record(took);
        }
        if failed {
            self.store_errors(call).count(1);
        }
    }

    #[cfg(feature = "reconcile")]
    pub(crate) fn publish_drift(&self, counts: Vec<(&'static str, u64)>) {
        for (kind, count) in &counts {
            self.labelled("onceward_reconciliation_drift", "kind", kind).set(*count as f64);
        }
        *self.drift.lock() = Some(Drift { at: SystemTime::now(), counts });
    }

    #[cfg_attr(not(feature = "console"), allow(dead_code, reason = "only the console reads it"))]
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot {
            requests: self.requests.each_ref().map(|(_, total)| total.load(Relaxed)),
            store: self.latency.read(),
            observes: self.observes.load(Relaxed),
            drift: self.drift.lock().clone(),
        }
    }

    /// Makes the series that alert rules read exist, since a counter that is born at 1 shows no increase.
    pub(super) fn announce(&self) {
        self.requests.iter().for_each(|(series, _)| series.count(0));
        AlertKind::ALL.into_iter().for_each(|kind| self.alerts(kind).count(0));
        StoreCall::ALL.into_iter().for_each(|call| self.store_errors(call).count(0));
        [false, true].into_iter().for_each(|by_completer| self.takeovers(by_completer).count(0));
        self.plain("onceward_observed_routes").set(f64::from(self.observes.load(Relaxed)));
    }

    pub(crate) fn plain(&self, name: &'static str) -> Series {
        Series::new(name, ("namespace", &self.namespace), None)
    }

    pub(crate) fn labelled(&self, name: &'static str, label: &'static str, word: &'static str) -> Series {
        Series::new(name, ("namespace", &self.namespace), Some((label, word)))
    }

    fn alerts(&self, kind: AlertKind) -> Series {
        self.labelled("onceward_alerts_total", "kind", kind.as_str())
    }

    fn store_errors(&self, call: StoreCall) -> Series {
        self.labelled("onceward_store_errors_total", "call", call.as_str())
    }

    fn takeovers(&self, by_completer: bool) -> Series {
        self.labelled("onceward_takeovers_total", "by", if by_completer { "completer" } else { "retry" })
    }
}
