//! Claim, run, settle. Knows nothing of HTTP, and nothing of any one store.
//!
//! `admit` turns a key into an `Attempt` or an answer, `attempt` runs and settles it, and `lifecycle` makes every
//! decision that either of them, or a worker, acts on.

mod activity;
mod admit;
mod alert;
mod attempt;
mod census;
mod clock;
mod leases;
pub(crate) mod lifecycle;
mod progress;
mod reaper;
mod records;
mod repeats;
mod settle;
pub(crate) mod signals;
mod takeover;
mod watcher;
mod workers;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use admit::{Admission, Intake};
pub use alert::{Alert, AlertKind};
pub(crate) use alert::{Alerts, Hook, describe};
pub(crate) use attempt::{Attempt, Owner, new_token};
pub(crate) use clock::within;
pub(crate) use progress::{Begun, Progress};
pub(crate) use records::Records;
pub(crate) use settle::Settled;
pub(crate) use takeover::Completion;
#[cfg_attr(not(feature = "test-kit"), allow(unreachable_pub, reason = "the test kit exports it"))]
pub use watcher::Boundary;
pub(crate) use watcher::{WATCHER, Watcher, keep_watcher};

use self::activity::Activity;
use self::leases::Leases;
use self::signals::Signals;
use self::workers::Workers;
use crate::format::Seal;
use crate::store::{Namespace, Store};

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) namespace: String,
    pub(crate) lease: Duration,
    pub(crate) run_limit: Duration,
    pub(crate) store_timeout: Duration,
    pub(crate) reaper_interval: Option<Duration>,
    pub(crate) reminder_interval: Duration,
}

pub(crate) struct Engine {
    pub(crate) settings: Settings,
    pub(crate) namespace: Namespace,
    pub(crate) records: Records,
    pub(crate) alerts: Arc<Alerts>,
    pub(crate) signals: Arc<Signals>,
    activity: Arc<Activity>,
    leases: Leases,
    /// Bounds the releases of lost claims that are being tried at once.
    releases: Arc<tokio::sync::Semaphore>,
    workers: Workers,
}

impl Engine {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        seal: Seal,
        settings: Settings,
        hook: Option<Hook>,
    ) -> Arc<Self> {
        let activity = Arc::new(Activity::default());
        let signals = Arc::new(Signals::new(&settings.namespace));
        signals.announce();
        let alerts = Arc::new(Alerts::new(&settings.namespace, hook, activity.clone(), signals.clone()));
        let engine = Arc::new(Self {
            namespace: Namespace::new(&settings.namespace),
            records: Records::new(store, seal, settings.store_timeout, alerts.clone(), signals.clone()),
            settings,
            alerts,
            signals,
            activity,
            leases: Leases::default(),
            releases: Arc::new(tokio::sync::Semaphore::new(16_384)),
            workers: Workers::default(),
        });
        if tokio::runtime::Handle::try_current().is_ok() {
            engine.start_workers();
        }
        engine
    }

    /// Refuses new attempts, and waits until those under way are settled and their alerts delivered.
    pub(crate) async fn drain(&self) {
        self.activity.drain().await;
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.activity.is_draining()
    }
}
