//! Creates and opens the file.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Executor, SqliteConnection};

use crate::JournalError;
use crate::journal::error::source;

const FORMAT: usize = 1;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes the file, for its owner only. SQLite gives its side files the same mode.
pub(super) async fn create(path: &Path) -> Result<PathBuf, JournalError> {
    let unwritable =
        |error: io::Error| JournalError::Unwritable(source(format!("{}: {error}", path.display())));
    // SQLite reads `:memory:` and `file:…` as options, and an absolute path as a path.
    let absolute = std::path::absolute(path).map_err(unwritable)?;
    let created = tokio::task::spawn_blocking(move || create_private(&absolute).map(|()| absolute)).await;
    created.unwrap_or_else(|panic| Err(panic.into())).map_err(unwritable)
}

fn create_private(path: &Path) -> io::Result<()> {
    // Closing any descriptor of a file drops the process's locks on it. So an existing file is never
    // opened here, and no other opener gets past this point while a new one is open.
    static CREATING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = CREATING.lock();
    let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    let missing = path.ancestors().skip(1).take_while(|it| !it.exists()).count();
    folder.recursive(true).create(path.parent().unwrap_or(path))?;
    // SQLite syncs only the folder that holds the file. A power cut could still lose that folder itself.
    if cfg!(unix) {
        path.ancestors().skip(2).take(missing).try_for_each(|parent| fs::File::open(parent)?.sync_all())?;
    }
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        created => return created.map(drop),
    }
    let found = fs::metadata(path)?;
    if !found.is_file() {
        return Err(io::Error::other("not a file"));
    }
    #[cfg(unix)]
    if found.len() == 0 {
        use std::os::unix::fs::PermissionsExt;
        fs::set_permissions(path, fs::Permissions::from_mode(found.permissions().mode() & 0o600))?;
    }
    Ok(())
}

pub(super) async fn connect(path: &Path) -> sqlx::Result<SqliteConnection> {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(LOCK_TIMEOUT)
        .synchronous(SqliteSynchronous::Full)
        // On macOS a plain fsync stops at the drive's cache.
        .pragma("fullfsync", "on")
        .pragma("secure_delete", "on")
        // Each checkpoint stalls the writer for two more syncs. This many pages make a log of 16 MiB.
        .pragma("wal_autocheckpoint", "4096")
        // Otherwise the pages that a large statement changes are copied to a temporary file, and never overwritten.
        .pragma("temp_store", "memory")
        .row_buffer_size(1024)
        .disable_statement_logging()
        .connect()
        .await
}

pub(super) async fn prepare(connection: &mut SqliteConnection) -> Result<(), JournalError> {
    let started = Instant::now();
    loop {
        match migrate(connection).await {
            // Processes that switch a new file to WAL together are refused at once, without the usual wait.
            Err(JournalError::Locked(_)) if started.elapsed() < LOCK_TIMEOUT => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(1..20))).await;
            }
            done => return done,
        }
    }
}

async fn migrate(connection: &mut SqliteConnection) -> Result<(), JournalError> {
    let found = format(connection).await.map_err(super::failed)?;
    if found > FORMAT {
        return Err(JournalError::NewerFormat { found, known: FORMAT });
    }
    let prepared = async {
        connection.execute("pragma journal_mode = wal").await?;
        if found < FORMAT {
            let mut tx = connection.begin_with("begin immediate").await?;
            tx.execute(include_str!("schema.sql")).await?;
            tx.commit().await?;
        }
        Ok(())
    };
    prepared.await.map_err(super::failed)
}

async fn format(connection: &mut SqliteConnection) -> sqlx::Result<usize> {
    let ledger = "select 1 from sqlite_schema where name = 'onceward_journal_migrations'";
    if connection.fetch_all(ledger).await?.is_empty() {
        return Ok(0);
    }
    let latest = "select coalesce(max(version), 0) from onceward_journal_migrations";
    Ok(sqlx::query_scalar::<_, u32>(latest).fetch_one(connection).await? as usize)
}
