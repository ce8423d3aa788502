//! Opens the store that a command line names.

use std::sync::Arc;

use futures_util::future::try_join_all;
use onceward_server::store::{ShardBy, ShardedStore, Store};
use onceward_server::{MemoryStore, PostgresStore};
use sqlx::PgPool;
use tower::BoxError;

/// Takes `memory`, a `postgres://` URL, several of those joined by commas (shards), or a `redis://` URL.
pub async fn open(name: &str) -> Result<Arc<dyn Store>, BoxError> {
    Ok(match name.split_once("://") {
        None if name == "memory" => Arc::new(MemoryStore::new()),
        Some(("postgres" | "postgresql", _)) if name.contains(",postgres") => {
            let pools = try_join_all(name.split(',').map(PgPool::connect)).await?;
            Arc::new(ShardedStore::new(pools, ShardBy::Key).await?)
        }
        Some(("postgres" | "postgresql", _)) => {
            Arc::new(PostgresStore::new(PgPool::connect(name).await?).await?)
        }
        #[cfg(feature = "redis")]
        Some(("redis" | "valkey", _)) => Arc::new(onceward_server::store::RedisStore::new(name).await?),
        _ => {
            return Err(
                "the store must be `memory`, postgres:// URLs or, with `--features redis`, a redis:// URL"
                    .into(),
            );
        }
    })
}
