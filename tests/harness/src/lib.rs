//! Throwaway servers and processes for tests and benchmarks.
//!
//! Everything listens on loopback, panics when it cannot do its job, and goes away with the process
//! that started it, even if that one is killed.
//!
//! ```no_run
//! use onceward_harness::{Postgres, Process, example, until};
//!
//! # async fn test() {
//! let database = Postgres::shared().database();
//! let mut server = Process::serve(example("testbed").args(["--store", &database.url()])).await;
//! server.kill();
//! server.restart().await;
//! until("the table to empty", async || database.sql("select count(*) from rides") == "0").await;
//! # }
//! ```

mod browser;
mod database;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod programs;
mod seed;
mod valkey;
mod wait;
mod watchdog;

pub use browser::Browser;
pub use database::Database;
pub use pgbouncer::PgBouncer;
pub use port::free_port;
pub use postgres::{Postgres, PostgresBuilder};
pub use process::Process;
pub use programs::{Scratch, example, output, program};
pub use seed::seed;
pub use valkey::{Valkey, ValkeyCluster};
pub use wait::{until, until_blocking, until_some};
