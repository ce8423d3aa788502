//! A store, and every byte that it holds.

use std::sync::Arc;

use onceward_examples::stores;
use onceward_harness::{Database, Postgres, Valkey};
use onceward_server::MemoryStore;
use onceward_server::store::{Query, Selection, Store};

pub(crate) struct Backend {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) databases: Vec<Database>,
    pub(crate) valkey: Option<Valkey>,
}

impl Backend {
    pub(crate) fn memory() -> Self {
        Self { store: Arc::new(MemoryStore::new()), databases: Vec::new(), valkey: None }
    }

    pub(crate) async fn postgres(shards: usize) -> Self {
        let databases: Vec<_> = (0..shards).map(|_| Postgres::shared().database()).collect();
        let urls: Vec<_> = databases.iter().map(Database::url).collect();
        Self { store: stores::open(&urls.join(",")).await.unwrap(), databases, valkey: None }
    }

    #[cfg(feature = "redis")]
    pub(crate) async fn valkey() -> Self {
        let valkey = Valkey::start();
        Self {
            store: stores::open(&valkey.url()).await.unwrap(),
            databases: Vec::new(),
            valkey: Some(valkey),
        }
    }

    /// The byte fields of a namespace's records, as the store gives them.
    pub(crate) async fn fields(&self, namespace: &str) -> Vec<u8> {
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

pub(crate) fn holds(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
}
