use std::path::PathBuf;
use std::process::Command;

use crate::programs::try_output;

/// One database of a [`Postgres`](crate::Postgres) cluster. It lasts as long as the cluster.
#[derive(Debug, Clone)]
pub struct Database {
    pub(crate) psql: PathBuf,
    pub(crate) port: u16,
    pub(crate) name: String,
}

impl Database {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its URL, as the superuser.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// Its URL through another loopback port: a proxy's, a pooler's or a standby's.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/{}", self.name)
    }

    /// Runs SQL on a new connection, and gives the rows as lines with `|` between columns.
    ///
    /// It blocks the thread, and panics on an error.
    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).unwrap_or_else(|error| panic!("`{sql}` failed: {error}"))
    }

    /// Like [`sql`](Self::sql), and gives the error's text.
    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        try_output(Command::new(&self.psql).args(["-XAqt", "-d", &self.url(), "-c", sql]))
    }
}
