use std::fs::OpenOptions;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Database, Process, Scratch, free_port, output, program, until_blocking};

/// A throwaway PostgreSQL cluster on loopback, with fsync on. Its methods block the thread.
#[derive(Debug)]
pub struct Postgres {
    server: Process,
    scratch: Scratch,
    binaries: PathBuf,
    admin: Database,
    databases: AtomicUsize,
}

/// Chooses a cluster's version and settings.
#[derive(Debug, Default)]
pub struct PostgresBuilder {
    binaries: Option<PathBuf>,
    settings: String,
}

impl PostgresBuilder {
    /// The folder that holds `postgres` and `initdb`. By default, that of `program("postgres")`.
    pub fn binaries(mut self, folder: impl Into<PathBuf>) -> Self {
        self.binaries = Some(folder.into());
        self
    }

    /// Adds a line to `postgresql.conf`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &format!("{name} = {}\n", quote(value));
        self
    }

    /// Makes the cluster, and waits until it takes connections.
    pub fn start(self) -> Postgres {
        let installed = || program("postgres").canonicalize().expect("postgres exists").with_file_name("");
        let binaries = self.binaries.unwrap_or_else(installed);
        let scratch = Scratch::new();
        let options =
            ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        output(scratch.command(binaries.join("initdb")).args(options));
        // Shared memory in the data folder goes away with it, however the server ends.
        let base = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n\
                    dynamic_shared_memory_type = mmap\n";
        OpenOptions::new()
            .append(true)
            .open(scratch.path().join("data/postgresql.conf"))
            .and_then(|mut file| write!(file, "{base}{}", self.settings))
            .expect("could not write postgresql.conf");
        Postgres::launch(scratch, binaries)
    }
}

impl Postgres {
    /// Starts a cluster with PostgreSQL's default settings.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Starts from the defaults.
    pub fn builder() -> PostgresBuilder {
        PostgresBuilder::default()
    }

    /// The cluster that a test binary's tests share. Take a [`database`](Self::database) from it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> =
            LazyLock::new(|| Postgres::builder().setting("max_connections", "500").start());
        &SHARED
    }

    fn launch(scratch: Scratch, binaries: PathBuf) -> Self {
        let port = free_port();
        let mut command = scratch.command(binaries.join("postgres"));
        let server = Process::ended_by("QUIT", command.args(["-D", "data", "-p", &port.to_string()]));
        let admin = Database { psql: binaries.join("psql"), port, name: "postgres".into() };
        assert!(admin.psql.exists(), "{} is missing", admin.psql.display());
        let mut cluster = Self { server, scratch, binaries, admin, databases: AtomicUsize::new(0) };
        cluster.wait_ready();
        cluster
    }

    fn wait_ready(&mut self) {
        until_blocking("PostgreSQL to take connections", || {
            self.server.assert_running();
            self.admin.try_sql("select").is_ok()
        });
    }

    /// Makes a new, empty database.
    pub fn database(&self) -> Database {
        let name = format!("test_{}_{}", self.port(), self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&format!("create database {name}"));
        Database { name, ..self.admin.clone() }
    }

    /// The URL of the `postgres` database.
    pub fn url(&self) -> String {
        self.admin.url()
    }

    /// Its port, which a restart keeps.
    pub fn port(&self) -> u16 {
        self.admin.port
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    /// Its data folder.
    pub fn data(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    /// The postmaster, for its id and its log.
    pub fn process(&self) -> &Process {
        &self.server
    }

    /// Runs [`Database::sql`] in the `postgres` database.
    pub fn sql(&self, sql: &str) -> String {
        self.admin.sql(sql)
    }

    /// Changes a setting for the whole cluster, and waits until the server has reloaded it.
    ///
    /// An open connection takes it up before its next statement. Some settings also need a restart.
    pub fn configure(&mut self, name: &str, value: &str) {
        self.sql(&format!("alter system set {name} = {}", quote(value)));
        let loaded = || self.sql("select pg_conf_load_time()");
        let before = loaded();
        self.sql("select pg_reload_conf()");
        until_blocking("PostgreSQL to reload its settings", || loaded() != before);
    }

    /// Ends every server process at once, without a checkpoint: what was not yet in the WAL is lost.
    pub fn crash(&mut self) {
        self.server.end("QUIT");
    }

    /// Shuts down cleanly.
    pub fn stop(&mut self) {
        self.server.end("INT");
    }

    /// Shuts down cleanly if it still runs, starts on the same port, and waits for recovery.
    pub fn restart(&mut self) {
        self.stop();
        self.server.respawn();
        self.wait_ready();
    }

    /// Starts a streaming standby named `standby`. Naming it in `synchronous_standby_names` makes it synchronous.
    pub fn standby(&self) -> Self {
        self.standby_through(self.port())
    }

    /// Like [`standby`](Self::standby), streaming through another loopback port, such as a proxy's.
    pub fn standby_through(&self, port: u16) -> Self {
        let scratch = Scratch::new();
        let source = format!("{}?application_name=standby", self.admin.url_at(port));
        let options =
            ["-D", "data", "-d", &source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        output(scratch.command(self.binaries.join("pg_basebackup")).args(options));
        let standby = Self::launch(scratch, self.binaries.clone());
        let streaming = "select status from pg_stat_wal_receiver";
        until_blocking("the standby to stream", || standby.sql(streaming) == "streaming");
        standby
    }

    /// Turns a standby into a primary.
    pub fn promote(&self) {
        assert_eq!(self.sql("select pg_promote(true, 120)"), "t", "the standby was not promoted");
    }
}

fn quote(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}
