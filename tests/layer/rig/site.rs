use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use onceward_harness::{Database, Postgres, until, until_some};
use onceward_server::store::Store;
use onceward_server::{
    Alert, AlertKind, Builder, Idempotency, Inspection, MemoryStore, Policy, PostgresStore, Scope, State,
};
use sqlx::PgPool;

use super::flaky::{Fault, Flaky, Op};
use super::{Account, App};

pub(crate) const SHORT_LEASE: Duration = Duration::from_millis(60);

/// A store, and a namespace in it that no other test uses.
pub(crate) struct Site {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) namespace: String,
    /// Makes up for a loaded machine.
    patient: bool,
}

/// One server of a site.
pub(crate) struct Node {
    pub(crate) idempotency: Idempotency,
    pub(crate) link: Arc<Flaky>,
    alerts: Arc<Mutex<Vec<Alert>>>,
}

pub(crate) fn scope() -> Scope {
    Scope::from_extension(|account: &Account| account.0.clone())
}

impl Site {
    pub(crate) fn on(store: impl Store) -> Self {
        static SITES: AtomicUsize = AtomicUsize::new(0);
        Self {
            store: Arc::new(store),
            namespace: format!("site-{}", SITES.fetch_add(1, Relaxed)),
            patient: false,
        }
    }

    pub(crate) fn memory() -> Self {
        Self::on(MemoryStore::new())
    }

    pub(crate) fn database() -> &'static Database {
        static SHARED: LazyLock<Database> = LazyLock::new(|| Postgres::shared().database());
        &SHARED
    }

    pub(crate) async fn postgres() -> Self {
        Self::pooled(PgPool::connect_lazy(&Self::database().url()).unwrap()).await
    }

    pub(crate) async fn pooled(pool: PgPool) -> Self {
        Self { patient: true, ..Self::on(PostgresStore::new(pool).await.unwrap()) }
    }

    pub(crate) fn node(&self) -> Node {
        self.node_with(|builder| builder)
    }

    pub(crate) fn node_with(&self, configure: impl FnOnce(Builder) -> Builder) -> Node {
        let (link, alerts) = (Arc::new(Flaky::new(self.store.clone())), Arc::<Mutex<Vec<_>>>::default());
        let heard = alerts.clone();
        let mut builder = Idempotency::builder(link.clone(), scope())
            .namespace(&self.namespace)
            .on_alert(move |alert| heard.lock().unwrap().push(alert));
        if self.patient {
            builder = builder.store_timeout(Duration::from_secs(60));
        }
        Node { idempotency: configure(builder).build().unwrap(), link, alerts }
    }

    /// A node whose leases lapse at once, as those of a paused process do.
    pub(crate) fn stalled_node(&self) -> Node {
        let node = self.node_with(|it| it.lease(SHORT_LEASE).without_reaper());
        node.link.fail(Op::Renewal, Fault::Hang);
        node
    }

    pub(crate) fn app(&self, policy: Policy) -> App {
        self.node().app(policy)
    }
}

impl Node {
    pub(crate) fn app(&self, policy: Policy) -> App {
        App::new(self.idempotency.layer_with(policy).unwrap())
    }

    pub(crate) async fn find(&self, key: &str) -> Option<Inspection> {
        self.idempotency.lookup("acct", key).await.unwrap()
    }

    pub(crate) async fn state(&self, key: &str) -> Option<State> {
        self.find(key).await.map(|record| record.state)
    }

    pub(crate) async fn reaches(&self, key: &str, state: State) -> Inspection {
        let what = format!("{key} to be {}", state.as_str());
        until_some(&what, async || self.find(key).await.filter(|record| record.state == state)).await
    }

    /// Waits until the record's lease, retry window or retention has ended on the store's clock.
    pub(crate) async fn overdue(&self, key: &str) {
        let is_over = |record: Inspection| record.due.unwrap() <= record.read_at;
        until("a record to be due", async || is_over(self.find(key).await.unwrap())).await;
    }

    /// Waits for an alert of this kind, and takes it.
    pub(crate) async fn alert(&self, kind: AlertKind) -> Alert {
        until_some(&format!("the alert {kind}"), async || {
            let mut alerts = self.alerts.lock().unwrap();
            alerts.iter().position(|alert| alert.kind == kind).map(|at| alerts.remove(at))
        })
        .await
    }

    /// Drains the node, and gives the kinds of all the alerts that have not been taken.
    pub(crate) async fn last_alerts(&self) -> Vec<AlertKind> {
        self.idempotency.drain().await;
        self.alerts.lock().unwrap().iter().map(|alert| alert.kind).collect()
    }
}
