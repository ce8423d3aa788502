//! Migrations and connections for PostgreSQL.

use sqlx::postgres::{PgConnection, PgPool};
use sqlx::{Connection, Executor};

/// Why a database cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    /// The database is a standby, whose reads may be stale.
    #[error("the database is a standby: connect to the primary")]
    Standby,
    /// The tables are missing, or of an older format.
    #[error("the tables are at version {found} and this release needs {needed}: run the migrations")]
    Behind {
        /// The version in the database; 0 if it has no tables.
        found: usize,
        /// The version that this release uses.
        needed: usize,
    },
    /// A later release has changed the tables.
    #[error("the tables are at version {found} and this release knows only {known}: upgrade onceward")]
    Newer {
        /// The version in the database.
        found: usize,
        /// The version that this release uses.
        known: usize,
    },
    /// The database did not answer, or refused a statement.
    #[error("could not prepare the database")]
    Database(#[from] sqlx::Error),
}

/// A set of tables, and the migrations that make them.
#[derive(Debug, Clone, Copy)]
pub struct Schema {
    /// The table whose `version` column lists the migrations that have run.
    pub ledger: &'static str,
    /// Plain SQL, oldest first. Each adds its own row to the ledger, so that any tool can run it.
    pub migrations: &'static [&'static str],
}

impl Schema {
    /// Runs the migrations that are missing. Any number of processes may do so at once.
    pub async fn migrate(&self, pool: &PgPool) -> Result<(), SchemaError> {
        let mut connection = pool.acquire().await?;
        if self.version(&mut connection).await? == self.migrations.len() {
            return Ok(());
        }
        // Only read committed sees what the process that held the lock before us has made.
        let mut tx = connection.begin_with("begin isolation level read committed").await?;
        sqlx::query("select pg_advisory_xact_lock(hashtext($1))").bind(self.ledger).execute(&mut *tx).await?;
        for migration in &self.migrations[self.version(&mut tx).await?..] {
            tx.execute(*migration).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Checks that the tables are current, and changes nothing.
    pub async fn verify(&self, pool: &PgPool) -> Result<(), SchemaError> {
        let (found, needed) = (self.version(&mut *pool.acquire().await?).await?, self.migrations.len());
        if found < needed { Err(SchemaError::Behind { found, needed }) } else { Ok(()) }
    }

    async fn version(&self, connection: &mut PgConnection) -> Result<usize, SchemaError> {
        // A scan of the catalogue, because a lookup by name may be answered from a stale cache.
        let probe = "select pg_is_in_recovery(), exists (select from pg_class c join pg_namespace n \
                     on n.oid = c.relnamespace where c.relname = $1::name and n.nspname = any (current_schemas(false)))";
        let (standby, exists): (bool, bool) =
            sqlx::query_as(probe).bind(self.ledger).fetch_one(&mut *connection).await?;
        if standby {
            return Err(SchemaError::Standby);
        }
        if !exists {
            return Ok(0);
        }
        let latest = sqlx::AssertSqlSafe(format!("select coalesce(max(version), 0) from {}", self.ledger));
        let found: i32 = sqlx::query_scalar(latest).fetch_one(connection).await?;
        let (found, known) = (found.unsigned_abs() as usize, self.migrations.len());
        if found > known { Err(SchemaError::Newer { found, known }) } else { Ok(found) }
    }
}

/// Opens a connection with the pool's options and hooks, outside its count, so that a busy pool cannot starve it.
pub async fn dedicated_connection(pool: &PgPool) -> sqlx::Result<PgConnection> {
    if pool.is_closed() {
        return Err(sqlx::Error::PoolClosed);
    }
    // Only a pool can run the hooks, but it retries a server that is down until its timeout, and hides the cause.
    PgConnection::connect_with(&pool.connect_options()).await?.close().await?;
    let options = pool.options().clone().min_connections(0).max_connections(1);
    let single = options.connect_lazy_with((*pool.connect_options()).clone());
    Ok(single.acquire().await?.detach())
}

/// A statement that makes the open transaction's commit durable, and never weakens a stronger setting.
pub const DURABLE_COMMIT: &str = "select set_config('synchronous_commit', 'on', true) \
     where current_setting('synchronous_commit') not in ('on', 'remote_apply')";
