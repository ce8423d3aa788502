//! The libraries that a user might pick instead.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;

/// onceward's default.
const RETENTION: Duration = Duration::from_secs(72 * 3600);

pub(super) async fn cratestack(routes: Router, url: &str) -> Result<Router> {
    // It is built on an older sqlx, whose default pool is as large.
    let store =
        cratestack_sqlx::SqlxIdempotencyStore::new(cratestack_sqlx::sqlx::PgPool::connect(url).await?);
    store.ensure_schema().await?;
    Ok(routes.layer(cratestack_axum::idempotency::IdempotencyLayer::new(Arc::new(store), RETENTION)))
}

#[cfg(feature = "autumn")]
pub(super) fn autumn(routes: Router) -> Result<Router> {
    use autumn_web::idempotency::{IdempotencyLayer, MemoryIdempotencyStore};
    Ok(routes.layer(IdempotencyLayer::new(Arc::new(MemoryIdempotencyStore::new(RETENTION)))))
}

#[cfg(not(feature = "autumn"))]
pub(super) fn autumn(_: Router) -> Result<Router> {
    anyhow::bail!("autumn-web is behind the `autumn` feature")
}
