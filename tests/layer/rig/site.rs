use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use onceward_harness::{Database, Postgres};
use onceward_server::store::Store;
use onceward_server::{Builder, Idempotency, MemoryStore, Policy, PostgresStore, Scope};
use onceward_tests::flaky::{Fault, Flaky, Op};
use onceward_tests::watched::Watched;
use sqlx::PgPool;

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
    watched: Watched,
    pub(crate) link: Arc<Flaky>,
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
        let link = Flaky::new(self.store.clone());
        let mut builder = Idempotency::builder(link.clone(), scope()).namespace(&self.namespace);
        if self.patient {
            builder = builder.store_timeout(Duration::from_secs(60));
        }
        Node { watched: Watched::new(builder, "acct", configure), link }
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
}

impl Deref for Node {
    type Target = Watched;

    fn deref(&self) -> &Watched {
        &self.watched
    }
}
