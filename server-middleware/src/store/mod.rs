//! Where records live. A store knows no policy: it keeps what it is given, and guards each write.
//!
//! To write your own, implement [`Store`] and run the conformance suite of the `test-kit` feature on it.

mod error;
mod id;
mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod query;
mod record;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "postgres")]
mod sharded;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod spread;
mod time;
mod update;

use std::any::Any;
use std::sync::Arc;

pub use async_trait::async_trait;
pub use error::{StoreError, StoreErrorKind};
pub use id::{Namespace, RecordId};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::{PostgresOptions, PostgresStore, SchemaError};
pub use query::{Page, Query, Selection, Tally};
pub use record::{Claim, Claimed, Record, State, Token};
#[cfg(feature = "redis")]
pub use redis::{RedisOptions, RedisSetupError, RedisStore};
#[cfg(feature = "postgres")]
pub use sharded::{Growth, ShardBy, ShardError, ShardedOptions, ShardedStore};
pub use time::Timestamp;
pub use update::{Due, Guard, HistoryChange, Transition, Update};

/// Keeps records. Every call is atomic, sees every write that has returned, and is durable when it returns.
///
/// All times are on the store's own clock. A call's future may be dropped at any point.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Creates a running record if the id has none, and otherwise gives the one that is there, untouched.
    ///
    /// Of any number of racing claims, exactly one wins. A record that is held may come without its `request`.
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError>;

    /// Gives a whole record.
    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError>;

    /// Does what [`Record::apply`] does, if the record exists and passes the guard. Says whether it did.
    async fn update(&self, update: Update) -> Result<bool, StoreError>;

    /// Gives a page of ids. Following the pages gives every record that matches, unchanged, throughout.
    async fn list(&self, query: Query) -> Result<Page, StoreError>;

    /// Counts the records that match.
    async fn count(&self, selection: Selection) -> Result<Tally, StoreError>;

    /// Deletes up to `limit` records that match [`Selection::Expired`], and says how many.
    async fn reap(&self, limit: usize) -> Result<usize, StoreError>;

    /// The `PostgresStore` whose transactions can commit a user's writes together with this record.
    ///
    /// Only a store that wraps one overrides this.
    fn transactions(&self, _id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        None
    }
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        (**self).claim(claim).await
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        (**self).read(id).await
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        (**self).update(update).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        (**self).list(query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        (**self).count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        (**self).reap(limit).await
    }

    fn transactions(&self, id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        (**self).transactions(id)
    }
}
