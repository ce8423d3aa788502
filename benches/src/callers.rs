//! Callers that use the SDK.

use anyhow::Result;
use bytes::Bytes;
use onceward_client::{Client, ClientBuilder, MemoryJournal, PostgresJournal, RequestBuilder, SqliteJournal};
use onceward_harness::Postgres;
use sqlx::PgPool;
use tempfile::TempDir;

use crate::setup::Store;
use crate::storage::Storage;

/// Where a caller keeps its keys.
#[derive(Debug, Clone, Copy)]
pub enum Journal {
    Memory,
    Sqlite,
    Postgres,
}

impl Journal {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Sqlite, Self::Postgres];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "Memory journal",
            Self::Sqlite => "SQLite journal",
            Self::Postgres => "PostgreSQL journal",
        }
    }

    /// A client with an empty journal, and the place that holds it.
    pub async fn client<'a>(self, api: &str, cluster: &'a Postgres) -> Result<(ClientBuilder, Place<'a>)> {
        let store = if let Self::Postgres = self { Store::Postgres } else { Store::Memory };
        let (folder, storage) = (tempfile::tempdir()?, Storage::new(store, cluster));
        let builder = match self {
            Self::Memory => Client::builder(api, MemoryJournal::new()),
            Self::Sqlite => Client::builder(api, SqliteJournal::open(folder.path().join("journal")).await?),
            Self::Postgres => {
                Client::builder(api, PostgresJournal::new(PgPool::connect(&storage.url()).await?).await?)
            }
        };
        Ok((builder, (folder, storage)))
    }
}

/// A journal lasts as long as this.
pub type Place<'a> = (TempDir, Storage<'a>);

pub fn payment(client: &Client, path: &str, body: Bytes) -> RequestBuilder {
    client.post(path).header("content-type", "application/json").body(body)
}
