//! Payments through real processes under faults, and a checker of what they left behind. See `docs/soak.md`.
//!
//! The `conductor` starts this program again as each of the `actors`, and harms them. The actors write
//! `evidence`, and the `checker` reads it once they have all ended.

mod actors;
mod checker;
mod conductor;
mod counter;
mod evidence;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};
use tower::BoxError;

/// Sends payments through callers, servers, PostgreSQL and a provider while a schedule harms them all, and then
/// checks the ledgers. Exits with 1 if it finds a violation.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    inner: Option<Inner>,
}

#[derive(Subcommand)]
enum Inner {
    /// Plays one part of a run.
    #[command(hide = true)]
    Act { part: String },
}

#[derive(Args, Clone, Serialize, Deserialize)]
struct Settings {
    /// Fixes the operations, the schedule and the order of each link's faults.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many payments to make.
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u64).range(100..=1_000_000_000))]
    operations: u64,
    /// How many new operations each caller has in flight. Lower it for a debug build or a busy machine.
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..=256))]
    concurrency: u32,
    /// Takes a safeguard out, to see the checker fail.
    #[arg(long, value_name = "SAFEGUARD")]
    without: Option<Safeguard>,
    /// Keeps the evidence in this folder, which must not exist yet.
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
enum Safeguard {
    /// The store takes a write whatever its token.
    Fence,
    /// A key reaches the disk only with its result.
    EarlyJournalWrite,
    /// A resent call has a new key.
    DerivedKey,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, BoxError> {
    let cli = Cli::parse();
    if let Some(Inner::Act { part }) = cli.inner {
        return actors::act(serde_json::from_str(&part)?).await.map(|()| ExitCode::SUCCESS);
    }
    let run = conductor::run(&cli.settings).await?;
    let report = checker::check(&run.folder, &run.database.url(), cli.settings.operations).await?;
    print!("{run}{report}");
    Ok(if report.is_clean() && run.gave_up.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
