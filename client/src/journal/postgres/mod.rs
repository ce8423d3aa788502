use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use onceward_storage::postgres::{DURABLE_COMMIT, Schema, SchemaError, dedicated_connection};
use sqlx::{AssertSqlSafe, Executor, PgConnection, PgExecutor, PgPool};

use super::batch::{Commit, Writer};
use super::error::source;
use super::row::{self, millis};
use super::{Entry, Journal, Phase, Swap};
use crate::JournalError;

const SCHEMA: Schema =
    Schema { ledger: "onceward_journal_migrations", migrations: PostgresJournal::MIGRATIONS };
const TIMEOUT: Duration = Duration::from_secs(5);

/// The settings last for one transaction. The lock timeout keeps a batch from waiting long behind a
/// caller's open transaction, and the idle timeout frees the rows of a process that freezes before its commit.
/// The rest keep a plan made for an empty table from scanning a full one.
const BEGIN: &str = "begin isolation level read committed; set local lock_timeout = '500ms'; \
     set local idle_in_transaction_session_timeout = '5s'; \
     set local enable_seqscan = off; set local enable_hashjoin = off; set local enable_mergejoin = off";

/// A journal in PostgreSQL, for callers without a disk of their own. Concurrent requests share commits.
///
/// It writes on one connection of its own, and reads through the pool.
#[derive(Debug, Clone)]
pub struct PostgresJournal {
    pool: PgPool,
    writer: Arc<Writer>,
}

impl PostgresJournal {
    /// The migrations as plain SQL, oldest first, for teams that run their own.
    pub const MIGRATIONS: &'static [&'static str] = &[include_str!("0001_journal.sql")];

    /// Creates the journal's tables if need be. Any number of processes may do so at once.
    pub async fn new(pool: PgPool) -> Result<Self, JournalError> {
        SCHEMA.migrate(&pool).await.map_err(unusable)?;
        Ok(Self::start(pool))
    }

    /// Runs no DDL: it only checks that [`MIGRATIONS`](Self::MIGRATIONS) have been run.
    pub async fn without_migrations(pool: PgPool) -> Result<Self, JournalError> {
        SCHEMA.verify(&pool).await.map_err(unusable)?;
        Ok(Self::start(pool))
    }

    fn start(pool: PgPool) -> Self {
        Self { writer: Arc::new(Writer::start(Writing { pool: pool.clone(), idle: None })), pool }
    }
}

#[async_trait]
impl Journal for PostgresJournal {
    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        get(&self.pool, owner, id).await
    }

    async fn swap(&self, swap: Swap) -> Result<bool, JournalError> {
        self.writer.swap(swap).await
    }

    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        limit: u32,
    ) -> Result<Vec<String>, JournalError> {
        let states = if phase == Phase::Unfinished { "state < 3" } else { "state >= 3" };
        let sql = format!(
            "select id from onceward_journal where owner = $1 and id > $2 and {states} order by id limit $3"
        );
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(owner).bind(after).bind(i64::from(limit));
        timed(query.fetch_all(&self.pool)).await
    }

    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError> {
        let sql = "select count(*) from onceward_journal where owner = $1 and state < 3 and time_ms < $2";
        let query = sqlx::query_scalar(sql).bind(owner).bind(millis(before));
        timed(query.fetch_one(&self.pool)).await.map(i64::unsigned_abs)
    }

    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError> {
        let sql = "delete from onceward_journal where ctid = any (array(select ctid from onceward_journal \
                   where owner = $1 and state >= 3 and time_ms < $2 limit $3 for update skip locked))";
        let query = sqlx::query(sql).bind(owner).bind(millis(before)).bind(i64::from(limit));
        Ok(timed(query.execute(&self.pool)).await?.rows_affected())
    }
}

struct Writing {
    pool: PgPool,
    /// Put back only after a commit, so that a broken or read-only connection is dropped.
    idle: Option<PgConnection>,
}

impl Commit for Writing {
    async fn commit(&mut self, swaps: &[&Swap]) -> Result<Vec<i64>, JournalError> {
        let mut connection = timed(self.begin()).await?;
        let applied = apply(&mut connection, swaps).await?;
        timed(connection.execute("commit"))
            .await
            .map_err(|error| JournalError::Unconfirmed(source(error)))?;
        self.idle = Some(connection);
        Ok(applied)
    }
}

impl Writing {
    async fn begin(&mut self) -> sqlx::Result<PgConnection> {
        let begin = || AssertSqlSafe(format!("{BEGIN}; {DURABLE_COMMIT}"));
        // The server may have closed the connection while it was idle.
        if let Some(mut idle) = self.idle.take()
            && idle.execute(begin()).await.is_ok()
        {
            return Ok(idle);
        }
        let mut connection = dedicated_connection(&self.pool).await?;
        connection.execute(begin()).await?;
        Ok(connection)
    }
}

pub(crate) async fn get(
    on: impl PgExecutor<'_>,
    owner: &str,
    id: &str,
) -> Result<Option<Entry>, JournalError> {
    let sql = "select revision, state, key, time_ms, data from onceward_journal where owner = $1 and id = $2";
    timed(sqlx::query_as(sql).bind(owner).bind(id).fetch_optional(on)).await?.map(row::entry).transpose()
}

/// Inserts one entry in the caller's transaction. Unlike `apply`, it has no join that needs our settings.
pub(crate) async fn insert(
    tx: &mut PgConnection,
    owner: &str,
    id: &str,
    new: &Entry,
) -> Result<bool, JournalError> {
    let sql = "insert into onceward_journal (owner, id, revision, state, key, time_ms, data) \
               values ($1, $2, $3, $4, $5, $6, $7) on conflict do nothing";
    let query = sqlx::query(sql).bind(owner).bind(id).bind(new.revision).bind(new.state as i16);
    let query = query.bind(new.key.as_str()).bind(millis(new.time)).bind(&*new.data);
    Ok(timed(query.execute(tx)).await?.rows_affected() == 1)
}

async fn apply(connection: &mut PgConnection, swaps: &[&Swap]) -> Result<Vec<i64>, JournalError> {
    fn column<'a, T>(swaps: &[&'a Swap], of: impl Fn(&'a Entry) -> T) -> Vec<Option<T>> {
        swaps.iter().map(|swap| swap.new.as_ref().map(&of)).collect()
    }
    let query = sqlx::query_scalar(include_str!("swap.sql"))
        .bind(Vec::from_iter(swaps.iter().map(|swap| &*swap.owner)))
        .bind(Vec::from_iter(swaps.iter().map(|swap| &*swap.id)))
        .bind(Vec::from_iter(swaps.iter().map(|swap| swap.expected)))
        .bind(column(swaps, |entry| entry.revision))
        .bind(column(swaps, |entry| entry.state as i16))
        .bind(column(swaps, |entry| entry.key.as_str()))
        .bind(column(swaps, |entry| millis(entry.time)))
        .bind(column(swaps, |entry| &*entry.data));
    timed(query.fetch_all(connection)).await
}

pub(crate) async fn timed<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T, JournalError> {
    match tokio::time::timeout(TIMEOUT, work).await {
        Ok(done) => done.map_err(failed),
        Err(_) => Err(JournalError::Unavailable(source("PostgreSQL did not answer within 5 s"))),
    }
}

/// The codes are listed at <https://www.postgresql.org/docs/current/errcodes-appendix.html>.
fn failed(error: sqlx::Error) -> JournalError {
    let kind = match error.as_database_error().and_then(|it| it.code()).as_deref() {
        Some("55P03" | "40P01") => JournalError::Locked,
        Some("53100") => JournalError::Full,
        Some("25006" | "42501") => JournalError::Unwritable,
        Some("XX001" | "XX002") => JournalError::Corrupt,
        _ => JournalError::Unavailable,
    };
    kind(source(error))
}

fn unusable(error: SchemaError) -> JournalError {
    match error {
        SchemaError::Newer { found, known } => JournalError::NewerFormat { found, known },
        SchemaError::Standby => JournalError::Unwritable(source(error)),
        SchemaError::Database(error) => failed(error),
        _ => JournalError::Unavailable(source(error)),
    }
}
