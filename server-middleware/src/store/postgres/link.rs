//! One of the store's own connections, opened when it is first needed and again after it fails.

use std::time::Duration;

use onceward_storage::postgres::dedicated_connection;
use sqlx::{Connection, PgConnection, PgPool};
use tokio::time::{Instant, timeout};

/// A connection that has been idle this long is pinged first, as the server or a firewall may have dropped it.
const IDLE: Duration = Duration::from_secs(1);
/// A connection that is slower than this to answer a ping, or to close, is dropped.
const SILENCE: Duration = Duration::from_secs(1);

pub(super) struct Link {
    pool: PgPool,
    /// With the time of its last use.
    idle: Option<(PgConnection, Instant)>,
}

impl Link {
    pub(super) fn new(pool: PgPool) -> Self {
        Self { pool, idle: None }
    }

    /// The connection is out while in use, so a failure or a dropped future closes it.
    pub(super) async fn take(&mut self) -> sqlx::Result<PgConnection> {
        if let Some((mut connection, used)) = self.idle.take()
            && !self.pool.is_closed()
            && (used.elapsed() < IDLE || matches!(timeout(SILENCE, connection.ping()).await, Ok(Ok(()))))
        {
            return Ok(connection);
        }
        dedicated_connection(&self.pool).await
    }

    pub(super) fn put_back(&mut self, connection: PgConnection) {
        self.idle = Some((connection, Instant::now()));
    }

    pub(super) async fn close(&mut self) {
        if let Some((connection, _)) = self.idle.take() {
            _ = timeout(SILENCE, connection.close()).await;
        }
    }
}
