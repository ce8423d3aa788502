//! Our layer, set up as a user would.

use anyhow::Result;
use onceward_server::store::{RedisStore, ShardBy, ShardedStore};
use onceward_server::{
    Builder, Idempotency, IdempotencyLayer, Keyring, MemoryStore, Policy, PostgresStore, Scope,
};
use sqlx::PgPool;

use super::Account;
use crate::setup::{Setup, Store};

/// A measurement would fill the default, and be refused from then on.
const MEMORY_CAPACITY: usize = 8 << 30;

/// Opens a store. `pool` is the handlers' own, if they have one.
pub async fn builder(store: Store, url: &str, pool: Option<PgPool>, scope: Scope) -> Result<Builder> {
    let pool = || pool.map_or_else(|| PgPool::connect_lazy(url), Ok);
    Ok(match store {
        Store::Memory => Idempotency::builder(MemoryStore::with_capacity(MEMORY_CAPACITY), scope),
        Store::Postgres => Idempotency::builder(PostgresStore::new(pool()?).await?, scope),
        Store::OneShard => Idempotency::builder(ShardedStore::new([pool()?], ShardBy::Key).await?, scope),
        Store::Valkey => Idempotency::builder(RedisStore::new(url).await?, scope),
    })
}

pub(super) async fn layer(setup: &Setup, url: &str, pool: Option<PgPool>) -> Result<IdempotencyLayer> {
    let scope = Scope::from_extension(|account: &Account| account.0.clone());
    let mut builder = builder(setup.store, url, pool, scope).await?;
    if setup.sealed {
        builder = builder.seal(Keyring::new(1, [7; 32]));
    }
    let mut policy = if setup.provider.is_some() { Policy::resumable() } else { Policy::plain() };
    if let Some(retention) = setup.retention {
        policy = policy.retention(retention);
    }
    if let Some(patience) = setup.patience {
        policy = policy.wait_for_result(patience);
    }
    Ok(builder.build()?.layer_with(policy)?)
}
