//! A connection from the user's pool, which goes back only if it is known to be fit.

use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgPool, Postgres};
use tokio::time::timeout;

/// A connection that is slower than this to answer after a failure is closed.
const SILENCE: Duration = Duration::from_secs(1);

/// Closes its connection when dropped. The pool's own ping passes a read-only server, and waits for a silent one.
#[derive(Default)]
pub(super) struct Borrowed(Option<PoolConnection<Postgres>>);

impl Borrowed {
    pub(super) async fn acquire(&mut self, pool: &PgPool) -> sqlx::Result<&mut PgConnection> {
        Ok(self.0.insert(pool.acquire().await?))
    }

    pub(super) fn give_back(&mut self) {
        self.0 = None;
    }

    /// Asks the server, since a handler's own error type may hide why its statement failed.
    pub(super) async fn give_back_if_writable(&mut self) {
        let Some(connection) = &mut self.0 else { return };
        let ask = sqlx::query_scalar::<_, String>("show transaction_read_only").fetch_one(&mut **connection);
        if matches!(timeout(SILENCE, ask).await, Ok(Ok(read_only)) if read_only == "off") {
            self.give_back();
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(connection) = &mut self.0 {
            connection.close_on_drop();
        }
    }
}
