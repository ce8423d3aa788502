mod open;
mod reader;

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use reader::Reader;
use sqlx::query::QueryAs;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Executor, FromRow, Sqlite, SqliteConnection, query_as};
use tokio::sync::Mutex;

use super::batch::{Commit, Writer};
use super::error::source;
use super::row::millis;
use super::{Entry, Journal, Phase, Swap};
use crate::JournalError;
use crate::task::apart;

/// A journal in an SQLite file. Every commit is synced, and concurrent requests share commits.
///
/// Several processes on one machine can use one file. It must be on a local disk, as SQLite's write-ahead
/// log does not work over a network file system. Clones share two connections.
#[derive(Debug, Clone)]
pub struct SqliteJournal(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    writer: Writer,
    reader: Reader,
    writing: Shared,
    /// Apart from the writer, so that no read waits for a sync.
    reading: Shared,
}

/// A connection that is only ever held by a task of our own, which no caller can leave unpolled.
#[derive(Debug, Clone)]
struct Shared(Arc<Mutex<SqliteConnection>>);

impl Shared {
    async fn connect(path: &Path) -> Result<Self, JournalError> {
        Ok(Self(Arc::new(Mutex::new(open::connect(path).await.map_err(failed)?))))
    }

    async fn rows<R>(
        &self,
        query: QueryAs<'static, Sqlite, R, SqliteArguments>,
    ) -> Result<Vec<R>, JournalError>
    where
        R: for<'r> FromRow<'r, SqliteRow> + Send + Unpin + 'static,
    {
        let connection = self.0.clone();
        apart(async move { query.fetch_all(&mut *connection.lock().await).await }).await.map_err(failed)
    }
}

impl SqliteJournal {
    /// Opens the journal at `path`. A missing file is created with mode 0600, and its folders with 0700.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = open::create(path.as_ref()).await?;
        let writing = Shared::connect(&path).await?;
        open::prepare(&mut *writing.0.lock().await).await?;
        let reading = Shared::connect(&path).await?;
        let (writer, reader) = (Writer::start(writing.clone()), Reader::start(reading.clone()));
        Ok(Self(Arc::new(Inner { writer, reader, writing, reading })))
    }
}

#[async_trait]
impl Journal for SqliteJournal {
    async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        self.0.reader.get(owner, id).await
    }

    async fn swap(&self, swap: Swap) -> Result<bool, JournalError> {
        self.0.writer.swap(swap).await
    }

    async fn list(
        &self,
        owner: &str,
        phase: Phase,
        after: &str,
        limit: u32,
    ) -> Result<Vec<String>, JournalError> {
        let sql = match phase {
            Phase::Unfinished => {
                "select id from onceward_journal indexed by onceward_journal_unfinished \
                 where owner = ? and id > ? and state < 3 order by id limit ?"
            }
            Phase::Closed => {
                "select id from onceward_journal where owner = ? and id > ? and +state >= 3 order by id limit ?"
            }
        };
        let ids = self
            .0
            .reading
            .rows(query_as(sql).bind(owner.to_owned()).bind(after.to_owned()).bind(limit))
            .await?;
        Ok(ids.into_iter().map(|(id,)| id).collect())
    }

    async fn count_unfinished(&self, owner: &str, before: SystemTime) -> Result<u64, JournalError> {
        let sql = "select count(*) from onceward_journal indexed by onceward_journal_unfinished \
                   where owner = ? and state < 3 and time_ms < ?";
        let mut count =
            self.0.reading.rows(query_as(sql).bind(owner.to_owned()).bind(millis(before))).await?;
        Ok(count.pop().map_or(0, |(count,)| count))
    }

    async fn prune(&self, owner: &str, before: SystemTime, limit: u32) -> Result<u64, JournalError> {
        let sql = "delete from onceward_journal where rowid in \
                   (select rowid from onceward_journal where owner = ? and state >= 3 and time_ms < ? limit ?) \
                   returning 1";
        let query = query_as(sql).bind(owner.to_owned()).bind(millis(before)).bind(limit);
        Ok(self.0.writing.rows::<(bool,)>(query).await?.len() as u64)
    }

    async fn scrub(&self) -> Result<(), JournalError> {
        let busy: Vec<(bool,)> = self.0.writing.rows(query_as("pragma wal_checkpoint(truncate)")).await?;
        if busy == [(false,)] {
            return Ok(());
        }
        Err(JournalError::Locked(source("a reader keeps the write-ahead log from being emptied")))
    }
}

impl Commit for Shared {
    async fn commit(&mut self, swaps: &[&Swap]) -> Result<Vec<i64>, JournalError> {
        // The blobs start with a spare byte, because a slice of an empty blob is null.
        let (mut inserts, mut replacements) = ((vec![0], Vec::new()), (vec![0], Vec::new()));
        let mut removals = Vec::new();
        for Swap { owner, id, expected, new } in swaps {
            let (owner, id) = (&**owner, &**id);
            let Some(Entry { revision, state, key, time, data }) = new else {
                removals.push((owner, id, expected));
                continue;
            };
            let (blob, rows) = if expected.is_none() { &mut inserts } else { &mut replacements };
            let (state, key, time) = (*state as i16, key.as_str(), millis(*time));
            rows.push((owner, id, expected, revision, state, key, time, blob.len() + 1, data.len()));
            blob.extend_from_slice(data);
        }
        let query = sqlx::query_scalar(include_str!("swap.sql"))
            .bind(inserts.0)
            .bind(json(&inserts.1)?)
            .bind(replacements.0)
            .bind(json(&replacements.1)?)
            .bind(json(&removals)?);
        let connection = &mut *self.0.lock().await;
        let error = match query.fetch_all(&mut *connection).await {
            Ok(applied) => return Ok(applied),
            Err(error) => error,
        };
        // Fails, harmlessly, if no transaction was begun or SQLite has rolled it back itself.
        _ = connection.execute("rollback").await;
        Err(match code(&error) {
            // A commit that failed in its sync, or in indexing it afterwards, can still be found after a crash.
            Some(IOERR | NOMEM) | None => JournalError::Unconfirmed(source(error)),
            Some(_) => failed(error),
        })
    }
}

fn json(rows: &impl serde::Serialize) -> Result<String, JournalError> {
    serde_json::to_string(rows).map_err(|error| JournalError::Unavailable(source(error)))
}

// SQLite's primary result codes: https://www.sqlite.org/rescode.html
const PERM: u8 = 3;
const BUSY: u8 = 5;
const LOCKED: u8 = 6;
const NOMEM: u8 = 7;
const READONLY: u8 = 8;
const IOERR: u8 = 10;
const CORRUPT: u8 = 11;
const FULL: u8 = 13;
const CANTOPEN: u8 = 14;
const NOTADB: u8 = 26;
/// The extended code of a write that the system refused, for a quota say. A commit that met it left no record.
const IOERR_WRITE: u32 = 778;

fn code(error: &sqlx::Error) -> Option<u8> {
    match error.as_database_error()?.code()?.parse().ok()? {
        IOERR_WRITE => Some(READONLY),
        extended => Some(extended as u8),
    }
}

fn failed(error: sqlx::Error) -> JournalError {
    let kind = match code(&error) {
        Some(BUSY | LOCKED) => JournalError::Locked,
        Some(FULL) => JournalError::Full,
        Some(PERM | READONLY | CANTOPEN) => JournalError::Unwritable,
        Some(CORRUPT | NOTADB) => JournalError::Corrupt,
        _ => JournalError::Unavailable,
    };
    kind(source(error))
}
