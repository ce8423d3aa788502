//! Where a test's journal lives.

use std::path::PathBuf;

use onceward_client::{PostgresJournal, SqliteJournal};
use onceward_harness::{Database, Postgres};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgPool, SqliteConnection};
use tempfile::TempDir;

pub(crate) struct File(TempDir);

impl File {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("journal.db")
    }

    pub(crate) async fn open(&self) -> SqliteJournal {
        SqliteJournal::open(self.path()).await.unwrap()
    }

    pub(crate) async fn connect(&self) -> SqliteConnection {
        SqliteConnectOptions::new().filename(self.path()).connect().await.unwrap()
    }

    pub(crate) async fn sql(&self, sql: &str) {
        let mut connection = self.connect().await;
        connection.execute(AssertSqlSafe(sql)).await.unwrap();
        connection.close().await.unwrap();
    }

    /// The journal and SQLite's files beside it.
    pub(crate) fn all(&self) -> Vec<PathBuf> {
        self.0.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect()
    }

    pub(crate) fn holds(&self, bytes: impl AsRef<[u8]>) -> bool {
        let bytes = bytes.as_ref();
        self.all().iter().any(|file| std::fs::read(file).unwrap().windows(bytes.len()).any(|it| it == bytes))
    }
}

pub(crate) struct Tables {
    pub(crate) database: Database,
    pub(crate) pool: PgPool,
}

impl Tables {
    pub(crate) async fn new() -> Self {
        let database = Postgres::shared().database();
        Self { pool: PgPool::connect(&database.url()).await.unwrap(), database }
    }

    pub(crate) async fn open(&self) -> PostgresJournal {
        PostgresJournal::new(self.pool.clone()).await.unwrap()
    }

    pub(crate) fn holds(&self, text: &str) -> bool {
        self.database.sql("set bytea_output = 'escape'; select * from onceward_journal").contains(text)
    }
}

/// Makes a test for each kind of journal from an `async fn(open)`. Each call of `open` is another process's.
macro_rules! on_every_journal {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn memory() {
                let journal = onceward_client::MemoryJournal::new();
                super::$test(async || journal.clone()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                let file = crate::support::File::new();
                super::$test(async || file.open().await).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn postgres() {
                let tables = crate::support::Tables::new().await;
                super::$test(async || tables.open().await).await;
            }
        }
    )*};
}

pub(crate) use on_every_journal;
