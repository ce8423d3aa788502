//! Pays a batch of invoices. Kill it at any moment and start it again: each invoice is charged once.
//!
//! ```text
//! cargo run --release --example invoices -- bank --port 8080 &
//! cargo run --release --example invoices -- pay --journal invoices.db http://127.0.0.1:8080
//! curl http://127.0.0.1:8080/charges
//! ```

mod bank;
mod pay;

use std::process::ExitCode;

use clap::Parser;
use onceward_client::BoxError;
use onceward_examples::server::{log_to_stderr, serve};

/// Pays a batch of invoices, each of them once.
#[derive(Parser)]
enum Command {
    /// Takes charges behind the layer, and counts them at `GET /charges`
    Bank {
        /// The loopback port to listen on
        #[arg(long, default_value_t = 8080)]
        port: u16,
    },
    /// Pays every invoice, from the first
    Pay(pay::Batch),
}

#[tokio::main]
async fn main() -> Result<ExitCode, BoxError> {
    log_to_stderr();
    match Command::parse() {
        Command::Bank { port } => Ok(serve(port, bank::app()).await.map(|()| ExitCode::SUCCESS)?),
        Command::Pay(batch) => pay::all(batch).await,
    }
}
