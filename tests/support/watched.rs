//! A node, seen from outside: its records and its alerts.

use std::sync::{Arc, Mutex};

use onceward_harness::{until, until_some};
use onceward_server::{Alert, AlertKind, Builder, Idempotency, Inspection, State};

/// An [`Idempotency`] whose alerts are kept.
pub struct Watched {
    /// The node itself.
    pub idempotency: Idempotency,
    scope: &'static str,
    alerts: Arc<Mutex<Vec<Alert>>>,
}

impl Watched {
    /// Keys are looked up in `scope`. `configure` comes last, so it can replace the hook.
    pub fn new(builder: Builder, scope: &'static str, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let alerts = Arc::<Mutex<Vec<_>>>::default();
        let heard = alerts.clone();
        let builder = builder.on_alert(move |alert| heard.lock().unwrap().push(alert));
        Self { idempotency: configure(builder).build().unwrap(), scope, alerts }
    }

    /// The key's record, if it has one.
    pub async fn find(&self, key: &str) -> Option<Inspection> {
        self.idempotency.lookup(self.scope, key).await.unwrap()
    }

    /// The key's record.
    pub async fn record(&self, key: &str) -> Inspection {
        self.find(key).await.expect("the key has a record")
    }

    /// The state of the key's record, if it has one.
    pub async fn state(&self, key: &str) -> Option<State> {
        self.find(key).await.map(|record| record.state)
    }

    /// Waits until the record is in this state.
    pub async fn reaches(&self, key: &str, state: State) -> Inspection {
        let what = format!("{key} to be {}", state.as_str());
        until_some(&what, async || self.find(key).await.filter(|record| record.state == state)).await
    }

    /// Waits until the record's lease, retry window or retention has ended on the store's clock.
    pub async fn overdue(&self, key: &str) {
        let is_over = |record: Inspection| record.due.unwrap() <= record.read_at;
        until("a record to be due", async || is_over(self.record(key).await)).await;
    }

    /// Waits for an alert of this kind, and takes it.
    pub async fn alert(&self, kind: AlertKind) -> Alert {
        until_some(&format!("the alert {kind}"), async || {
            let mut alerts = self.alerts.lock().unwrap();
            alerts.iter().position(|alert| alert.kind == kind).map(|at| alerts.remove(at))
        })
        .await
    }

    /// Drains the node, and gives the kinds of all the alerts that have not been taken.
    pub async fn last_alerts(&self) -> Vec<AlertKind> {
        self.idempotency.drain().await;
        self.alerts.lock().unwrap().iter().map(|alert| alert.kind).collect()
    }
}
