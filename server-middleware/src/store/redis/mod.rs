//! The store on Redis or Valkey, as one server or as a cluster.
//!
//! A call goes to its record's bucket, which asks the router for a node. The node sends calls in batches, each
//! over a session that has checked the server's settings.

mod batch;
mod bucket;
mod error;
mod format;
mod node;
mod options;
mod router;
mod session;
mod settings;
mod slots;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use redis::{IntoConnectionInfo, Value};

use self::bucket::Bucket;
pub use self::error::RedisSetupError;
use self::format::{NO, YES};
pub use self::options::RedisOptions;
use self::session::Script;
use super::spread::{self, part_of};
use super::{
    Claim, Claimed, Page, Query, Record, RecordId, Selection, Store, StoreError, Tally, Timestamp, Update,
};

/// Keeps records in Redis 7.2 or later, or in Valkey: on one server, or spread over a cluster.
///
/// It answers only once what a call wrote or saw is on the primary's disk and on all its replicas, and it refuses
/// a server that can evict keys or lose a write. It takes two connections to each primary, which clones share.
/// Foreign steps work; atomic steps need PostgreSQL.
///
/// ```no_run
/// # async fn start() -> Result<(), tower::BoxError> {
/// // valkey-server --appendonly yes --appendfsync always
/// let store = onceward_server::store::RedisStore::new("redis://127.0.0.1:6379").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore {
    buckets: Arc<[Bucket]>,
}

impl RedisStore {
    /// Opens the store on this server, or on the cluster that it is part of.
    pub async fn new(address: impl IntoConnectionInfo) -> Result<Self, RedisSetupError> {
        Self::options().open([address]).await
    }

    /// Starts from the default options.
    pub fn options() -> RedisOptions {
        RedisOptions { allow_eviction: false, allow_lost_claims: false }
    }

    async fn call(
        &self,
        script: Script,
        id: &RecordId,
        argument: Vec<u8>,
    ) -> Result<(Value, Timestamp), StoreError> {
        self.buckets[part_of(id.as_bytes(), self.buckets.len())].call(script, Some(id), vec![argument]).await
    }
}

fn unreadable() -> StoreError {
    StoreError::unreadable("the key holds something other than a record of this release's format")
}

fn record(value: Value, now: Timestamp) -> Result<Record, StoreError> {
    let Value::BulkString(bytes) = value else { return Err(unreadable()) };
    format::record(bytes.into(), now).ok_or_else(unreadable)
}

#[async_trait]
impl Store for RedisStore {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        match self.call(Script::Claim, &claim.id, format::claim(&claim)).await? {
            (Value::Int(YES), now) => Ok(Claimed::Won(now)),
            (value, now) => record(value, now).map(Claimed::Held),
        }
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        match self.call(Script::Claim, id, Vec::new()).await? {
            (Value::Int(NO), _) => Ok(None),
            (value, now) => record(value, now).map(Some),
        }
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        match self.call(Script::Update, &update.id, format::update(&update)).await?.0 {
            Value::Int(YES) => Ok(true),
            Value::Int(NO) => Ok(false),
            _ => Err(unreadable()),
        }
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        spread::list(&self.buckets, query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        spread::count(&self.buckets, selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        spread::reap(&self.buckets, limit).await
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("buckets", &self.buckets.len()).finish()
    }
}
