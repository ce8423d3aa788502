//! One database of the list. If it was down when the node started, its place is checked at its first use.

use std::sync::Arc;

use sqlx::PgPool;
use tokio::sync::OnceCell;

use super::place::Place;
use super::{ShardError, ShardedOptions};
use crate::store::spread::{Part, Server};
use crate::store::{Page, PostgresStore, Query, Selection, Store, StoreError, Tally};

pub(super) struct Shard {
    pub(super) pool: PgPool,
    /// Set only once the database is known to record `place`.
    pub(super) store: OnceCell<PostgresStore>,
    place: Place,
    options: ShardedOptions,
    server: Arc<Server>,
}

impl Shard {
    pub(super) fn new(
        pool: PgPool,
        place: Place,
        options: ShardedOptions,
        store: Option<PostgresStore>,
    ) -> Self {
        let server = Server::new(format!("shard {}", place.number));
        Self { pool, store: OnceCell::new_with(store), place, options, server }
    }

    pub(super) async fn open(&self) -> Result<&PostgresStore, ShardError> {
        let open = async || {
            let (store, recorded) = self.options.prepare(self.place.number, &self.pool).await?;
            self.place.expect(recorded.as_ref()).map(|()| store)
        };
        // Boxed, so that the rare path does not enlarge every call's future.
        self.store.get_or_try_init(|| Box::pin(open())).await
    }
}

impl Part for Shard {
    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.open().await.map_err(StoreError::unknown)?.list(query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.open().await.map_err(StoreError::unknown)?.count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.open().await.map_err(StoreError::unknown)?.reap(limit).await
    }

    fn server(&self) -> Arc<Server> {
        self.server.clone()
    }
}
