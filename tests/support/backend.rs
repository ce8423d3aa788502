//! A store of each kind, and every byte that it holds.

use std::sync::Arc;

use onceward_examples::stores;
use onceward_harness::{Database, Postgres, Valkey};
use onceward_server::MemoryStore;
use onceward_server::store::{Query, Selection, Store};

/// A store, with the servers that it lives on.
pub struct Backend {
    /// The store.
    pub store: Arc<dyn Store>,
    /// Its databases, if it is on PostgreSQL.
    pub databases: Vec<Database>,
    /// Its server, if it is on Valkey.
    pub valkey: Option<Valkey>,
}

impl Backend {
    /// In memory.
    pub fn memory() -> Self {
        Self { store: Arc::new(MemoryStore::new()), databases: Vec::new(), valkey: None }
    }

    /// On new databases, one for each shard.
    pub async fn postgres(shards: usize) -> Self {
        let databases: Vec<_> = (0..shards).map(|_| Postgres::shared().database()).collect();
        let urls: Vec<_> = databases.iter().map(Database::url).collect();
        Self { store: stores::open(&urls.join(",")).await.unwrap(), databases, valkey: None }
    }

    /// On a server of its own.
    #[cfg(feature = "redis")]
    pub async fn valkey() -> Self {
        let valkey = Valkey::start();
        Self {
            store: stores::open(&valkey.url()).await.unwrap(),
            databases: Vec::new(),
            valkey: Some(valkey),
        }
    }

    /// The byte fields of a namespace's records, as the store gives them.
    pub async fn fields(&self, namespace: &str) -> Vec<u8> {
        let prefix = onceward_server::store::Namespace::new(namespace).prefix().to_vec();
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let query = Query { selection: Selection::Prefix(prefix.clone().into()), after, limit: 1000 };
            let page = self.store.list(query).await.unwrap();
            for id in &page.ids {
                let record = self.store.read(id).await.unwrap().unwrap();
                all.extend([record.head, record.request, record.history, record.response].concat());
            }
            after = page.next;
            if after.is_none() {
                return all;
            }
        }
    }
}

/// Whether `part` stands anywhere in `bytes`.
pub fn holds(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
}

/// Runs each `async fn(Backend)` on every store.
#[macro_export]
macro_rules! on_every_store {
    ($($test:ident)*) => {$(
        mod $test {
            use $crate::backend::Backend;

            #[tokio::test]
            async fn memory() {
                super::$test(Backend::memory()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(Backend::postgres(1).await).await;
            }

            #[tokio::test]
            async fn shards() {
                super::$test(Backend::postgres(3).await).await;
            }

            #[cfg(feature = "redis")]
            #[tokio::test]
            #[ignore = "needs Valkey"]
            async fn valkey() {
                super::$test(Backend::valkey().await).await;
            }
        }
    )*};
}
