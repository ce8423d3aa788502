//! The durable store: one table, and one function that runs a batch of calls in one commit.

mod batch;
mod lane;
mod link;
mod lone;
mod scan;
mod timestamp;
mod within;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use onceward_storage::postgres::Schema;
pub use onceward_storage::postgres::SchemaError;
use onceward_storage::queue::{Queue, Size};
use sqlx::PgPool;
use tokio::sync::oneshot;

use self::batch::{Answer, Call};
use self::lane::Job;
use self::scan::Scanner;
use super::{Claim, Claimed, Page, Query, Record, RecordId, Selection, Store, StoreError, Tally, Update};

const SCHEMA: Schema = Schema { ledger: "onceward_migrations", migrations: PostgresStore::MIGRATIONS };
const BATCH: Size = Size { items: 512, bytes: 4 << 20 };
/// Past this, new keys are refused at once.
const CLAIMS: Size = Size { items: 4096, bytes: 64 << 20 };
/// Updates finish work that has been let in, so they still fit when claims do not.
const UPDATES: Size = Size { items: 65_536, bytes: 256 << 20 };

/// Keeps records in PostgreSQL, with group commit: calls that arrive during a commit share the next one.
///
/// It opens up to three connections of its own, with the pool's options and hooks, so that leases are renewed even
/// when handlers hold every pooled one: two for batches and one for the workers. Atomic steps use the pool.
/// It keeps no session state. Clones share their connections, which close with the pool or the last clone.
#[derive(Clone)]
pub struct PostgresStore(Arc<Shared>);

struct Shared {
    pool: PgPool,
    queue: Arc<Queue<Job>>,
    scanner: Arc<Scanner>,
}

/// How a [`PostgresStore`] starts.
#[derive(Debug, Clone)]
pub struct PostgresOptions {
    migrate: bool,
    lanes: std::num::NonZeroUsize,
}

impl PostgresStore {
    /// The schema as plain SQL, oldest first, for teams that run their own migrations.
    pub const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/0001_records.sql")];

    /// Opens the store, and creates or upgrades its table. Refuses a standby.
    pub async fn new(pool: PgPool) -> Result<Self, SchemaError> {
        Self::options().open(pool).await
    }

    /// Starts from the default options.
    pub fn options() -> PostgresOptions {
        PostgresOptions { migrate: true, lanes: std::num::NonZeroUsize::MIN.saturating_add(1) }
    }

    pub(crate) fn pool(&self) -> &PgPool {
        &self.0.pool
    }

    async fn call(&self, mut call: Call) -> Result<Answer, StoreError> {
        let (bytes, limit) =
            (call.size(), if matches!(call, Call::Update(_)) { UPDATES } else { self.0.queue.shed(CLAIMS) });
        let mut patience = Patience::default();
        loop {
            let (reply, answer) = oneshot::channel();
            self.0.queue.push(Job { call, reply }, bytes, limit).map_err(|full| {
                if self.0.pool.is_closed() {
                    StoreError::refused(sqlx::Error::PoolClosed)
                } else {
                    StoreError::refused(full)
                }
            })?;
            match answer.await.map_err(StoreError::unknown)?? {
                (Answer::Again, returned) => call = returned,
                (answer, _) => return Ok(answer),
            }
            patience.wait().await;
        }
    }
}

/// Spaces out the tries of a call that met a race, which is over at once, or a lock, which may not be.
#[derive(Default)]
struct Patience(u32);

impl Patience {
    async fn wait(&mut self) {
        self.0 += 1;
        if self.0 > 2 {
            tokio::time::sleep(Duration::from_millis(1 << (self.0 - 3).min(6))).await;
        }
    }
}

impl PostgresOptions {
    /// Runs no DDL, and refuses a database to which [`PostgresStore::MIGRATIONS`] have not been applied.
    pub fn without_migrations(mut self) -> Self {
        self.migrate = false;
        self
    }

    /// How many batches may be in flight, each on a connection of its own: 2 by default. More help when the
    /// database is far away.
    pub fn batch_connections(mut self, count: std::num::NonZeroUsize) -> Self {
        self.lanes = count;
        self
    }

    /// Opens the store.
    pub async fn open(self, pool: PgPool) -> Result<PostgresStore, SchemaError> {
        if self.migrate {
            SCHEMA.migrate(&pool).await?
        } else {
            SCHEMA.verify(&pool).await?
        }
        let queue = Arc::new(Queue::new(BATCH));
        let scanner = Arc::new(Scanner::new(pool.clone()));
        for _ in 0..self.lanes.get() {
            let (lane, scanner) = (lane::serve(pool.clone(), queue.clone()), scanner.clone());
            tokio::spawn(async move {
                lane.await;
                scanner.close().await;
            });
        }
        Ok(PostgresStore(Arc::new(Shared { scanner, pool, queue })))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.queue.close();
    }
}

fn mismatched() -> StoreError {
    StoreError::unknown("a call got another kind of call's answer")
}

#[async_trait]
impl Store for PostgresStore {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        match self.call(Call::Claim(claim)).await? {
            Answer::Won(now) => Ok(Claimed::Won(now)),
            Answer::Found(Some(record)) => Ok(Claimed::Held(record)),
            _ => Err(mismatched()),
        }
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        match self.call(Call::Read(id.clone())).await? {
            Answer::Found(record) => Ok(record),
            _ => Err(mismatched()),
        }
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        match self.call(Call::Update(update)).await? {
            Answer::Updated(updated) => Ok(updated),
            _ => Err(mismatched()),
        }
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.0.scanner.list(query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.0.scanner.count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.0.scanner.reap(limit).await
    }

    fn transactions(&self, _: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        Some(self)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
