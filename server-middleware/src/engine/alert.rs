//! Events that need a person: each is an error log, a counter, and a call to the user's hook.

use std::error::Error;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::activity::{Activity, Busy};
use super::repeats::Repeats;
use super::signals::Signals;
use crate::format::ParkCause;

/// How many alerts may wait for a slow hook. Further ones are still logged and counted.
const BACKLOG: usize = 16_384;

pub(crate) type Hook = Box<dyn FnMut(Alert) + Send>;

/// Something that a person should look at.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Alert {
    /// What happened.
    pub kind: AlertKind,
    /// The service's namespace.
    pub namespace: String,
    /// The record's scope, if it is known.
    pub scope: Option<String>,
    /// The record's key, if the alert is about one record.
    pub key: Option<String>,
    /// More about the cause. It holds no body and no credential.
    pub detail: String,
}

/// What an [`Alert`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AlertKind {
    /// A record was parked. It stays so until it is resolved.
    Parked(ParkCause),
    /// A record is still parked. Every node with a reaper repeats this, hourly by default, until it is resolved.
    StillParked,
    /// A plain route answered 408 or 5xx, which proves nothing. The answer is replayed, and can be resolved.
    UnknownOutcome,
    /// A handler has ended, and its result could not be written in time. The write is being retried.
    WriteDelayed,
    /// A handler on a plain route has ended, and its record had been resolved meanwhile. Check that the two agree.
    LateResult,
    /// The store is failing calls. Raised at most once in ten seconds.
    StoreUnavailable,
    /// A record is damaged, of a newer format, or sealed under a key that this node lacks. It is not run again.
    ///
    /// A node announces each record once an hour, and at most 1,000 of them. The metric counts every time.
    RecordUnreadable,
    /// A record holds a step that this node's handler does not know. It stays pending.
    StepMismatch,
    /// A route is set up so that it cannot run. A node announces each mistake once an hour, and counts every time.
    Misconfigured,
}

impl AlertKind {
    /// One of each name.
    pub(super) const ALL: [Self; 9] = [
        Self::Parked(ParkCause::Declared),
        Self::StillParked,
        Self::UnknownOutcome,
        Self::WriteDelayed,
        Self::LateResult,
        Self::StoreUnavailable,
        Self::RecordUnreadable,
        Self::StepMismatch,
        Self::Misconfigured,
    ];

    /// The kind's name in logs and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parked(_) => "parked",
            Self::StillParked => "still-parked",
            Self::UnknownOutcome => "unknown-outcome",
            Self::WriteDelayed => "write-delayed",
            Self::LateResult => "late-result",
            Self::StoreUnavailable => "store-unavailable",
            Self::RecordUnreadable => "record-unreadable",
            Self::StepMismatch => "step-mismatch",
            Self::Misconfigured => "misconfigured",
        }
    }
}

impl fmt::Display for AlertKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parked(cause) => write!(f, "parked: {cause}"),
            other => f.write_str(other.as_str()),
        }
    }
}

/// An alert on its way to the hook. The last two are dropped once the hook has returned.
type Delivery = (Alert, Option<Handle>, Busy, Option<oneshot::Sender<()>>);

pub(crate) struct Alerts {
    namespace: String,
    hook: Option<SyncSender<Delivery>>,
    activity: Arc<Activity>,
    signals: Arc<Signals>,
    unreadable: Repeats,
    misconfigured: Repeats,
}

impl Alerts {
    /// The hook gets a thread of its own, so that it can block or panic without harming a request.
    pub(super) fn new(
        namespace: &str,
        hook: Option<Hook>,
        activity: Arc<Activity>,
        signals: Arc<Signals>,
    ) -> Self {
        let hook = hook.map(|mut hook| {
            let (sender, alerts) = sync_channel::<Delivery>(BACKLOG);
            std::thread::spawn(move || {
                for (alert, runtime, _busy, _waiter) in alerts {
                    let _entered = runtime.as_ref().map(Handle::enter);
                    _ = catch_unwind(AssertUnwindSafe(|| hook(alert)));
                }
            });
            sender
        });
        let (unreadable, misconfigured) = Default::default();
        Self { namespace: namespace.to_owned(), hook, activity, signals, unreadable, misconfigured }
    }

    pub(crate) fn raise(&self, kind: AlertKind, scope: Option<&str>, key: Option<&str>, detail: &str) {
        self.send(kind, scope, key, detail, None);
    }

    /// Waits for the hook, so that many reminders cannot crowd a new alert out of the backlog.
    pub(super) async fn remind(&self, scope: &str, key: &str, detail: &str) {
        let (waiter, delivered) = oneshot::channel();
        self.send(AlertKind::StillParked, Some(scope), Some(key), detail, Some(waiter));
        _ = delivered.await;
    }

    fn send(
        &self,
        kind: AlertKind,
        scope: Option<&str>,
        key: Option<&str>,
        detail: &str,
        waiter: Option<oneshot::Sender<()>>,
    ) {
        self.signals.alert(kind);
        let is_news = match kind {
            AlertKind::RecordUnreadable => self.unreadable.is_news((scope, key, detail)),
            AlertKind::Misconfigured => self.misconfigured.is_news(detail),
            _ => true,
        };
        if !is_news {
            return;
        }
        tracing::error!(alert = kind.as_str(), namespace = self.namespace, scope, key, detail, "{kind}");
        let Some(hook) = &self.hook else { return };
        let alert = Alert {
            kind,
            namespace: self.namespace.clone(),
            scope: scope.map(str::to_owned),
            key: key.map(str::to_owned),
            detail: detail.to_owned(),
        };
        if hook.try_send((alert, Handle::try_current().ok(), self.activity.extend(), waiter)).is_err() {
            tracing::error!("the alert hook is too far behind, and missed this alert");
        }
    }
}

/// An error and its sources on one line.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
