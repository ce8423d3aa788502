//! The store over several PostgreSQL primaries.

mod error;
mod growth;
mod options;
mod place;
mod shard;
mod transfer;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use sqlx::PgPool;

pub use self::error::ShardError;
pub use self::growth::Growth;
pub use self::options::ShardedOptions;
use self::shard::Shard;
use super::spread::{self, part_of};
use super::{
    Claim, Claimed, Namespace, Page, PostgresStore, Query, Record, RecordId, Selection, Store, StoreError,
    Tally, Update,
};

/// What decides a record's shard. It is recorded at the first start, and cannot change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShardBy {
    /// Its scope and key. The spread is even, and atomic steps are refused: no shard is the tenant's.
    Key,
    /// Its scope alone. Atomic steps commit on [that scope's shard](ShardedStore::pool_of), beside its own rows.
    Scope,
}

impl ShardBy {
    fn shard_of(self, id: &RecordId, shards: usize) -> usize {
        part_of(if self == Self::Scope { id.scope_prefix() } else { id.as_bytes() }, shards)
    }

    fn scope_bytes(self, namespace: &Namespace, scope: &str) -> Option<Bytes> {
        (self == Self::Scope).then(|| namespace.scope_prefix(scope))
    }
}

/// Spreads records over several PostgreSQL primaries. A shard that is down fails only its own keys.
///
/// Each database records its place, so a list that has been reordered, shortened or lengthened is refused. Grow it
/// with [`ShardedOptions::add_shards`]. Each shard takes the connections of a [`PostgresStore`]. Clones share them.
///
/// ```no_run
/// # use onceward_server::store::{ShardBy, ShardedStore};
/// # async fn start(urls: [&str; 3]) -> Result<(), tower::BoxError> {
/// // Lazy pools let a node start while a shard is down.
/// let pools: Result<Vec<_>, _> = urls.into_iter().map(sqlx::PgPool::connect_lazy).collect();
/// let store = ShardedStore::new(pools?, ShardBy::Key).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ShardedStore {
    by: ShardBy,
    shards: Arc<[Shard]>,
}

impl ShardedStore {
    /// What a shard needs after [`PostgresStore::MIGRATIONS`], as plain SQL, oldest first.
    pub const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/shards/0001_place.sql")];

    /// Opens the store, creates or upgrades its tables, and checks each database's place.
    pub async fn new(pools: impl IntoIterator<Item = PgPool>, by: ShardBy) -> Result<Self, ShardError> {
        Self::options(by).open(pools).await
    }

    /// Starts from the default options.
    pub fn options(by: ShardBy) -> ShardedOptions {
        ShardedOptions::new(by)
    }

    /// The database where a scope's atomic steps commit, and so where its own rows belong. `None` when sharding by key.
    ///
    /// The namespace is part of the answer: services that share a tenant's rows must share a namespace.
    pub fn pool_of(&self, namespace: &Namespace, scope: &str) -> Option<&PgPool> {
        let prefix = self.by.scope_bytes(namespace, scope)?;
        Some(&self.shards[part_of(&prefix, self.shards.len())].pool)
    }

    /// The number of the shard that holds this record, from 0.
    pub fn shard_of(&self, id: &RecordId) -> usize {
        self.by.shard_of(id, self.shards.len())
    }

    async fn store_of(&self, id: &RecordId) -> Result<&PostgresStore, StoreError> {
        self.shards[self.shard_of(id)].open().await.map_err(StoreError::refused)
    }
}

#[async_trait]
impl Store for ShardedStore {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        self.store_of(&claim.id).await?.claim(claim).await
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.store_of(id).await?.read(id).await
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        self.store_of(&update.id).await?.update(update).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        spread::list(&self.shards, query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        spread::count(&self.shards, selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        spread::reap(&self.shards, limit).await
    }

    fn transactions(&self, id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        // Refused even with one shard, so that adding a second cannot break a route.
        let store = self.shards[self.shard_of(id)].store.get().filter(|_| self.by == ShardBy::Scope)?;
        store.transactions(id)
    }
}

impl fmt::Debug for ShardedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardedStore").field("by", &self.by).field("shards", &self.shards.len()).finish()
    }
}
