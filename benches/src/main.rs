//! Reproduces the figures and charts of `docs/performance.md`. Needs Linux, for `/proc`.
//!
//! A [scenario](scenarios) starts [contenders](setup) as [processes](server) that run [`apps`], puts [`load`] on
//! them in the turns that the [`plan`] gives, and hands its tables to the [`report`].

mod apps;
mod callers;
mod direct;
mod duel;
mod load;
mod payment;
mod plan;
mod profile;
mod records;
mod report;
mod scenarios;
mod server;
mod setup;
mod storage;
mod usage;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};

use crate::plan::Plan;

/// Runs benchmarks, and writes their tables and charts into docs/performance.md.
#[derive(Parser)]
#[command(name = "benches/run", bin_name = "benches/run", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// The scenarios to run, all by default. The others' figures stay as they are.
    #[arg(value_parser = PossibleValuesParser::new(scenarios::NAMES))]
    scenarios: Vec<String>,
    #[command(flatten)]
    plan: Plan,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Loads one contender under `perf record`.
    Profile(profile::Options),
    /// The server under test, which scenarios start as a process of its own.
    #[command(hide = true)]
    Serve(apps::Options),
}

fn main() -> Result<()> {
    let Arguments { scenarios, plan, command } = Arguments::parse();
    // One thread, so that the load leaves the other cores to the server and the database.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Some(Command::Serve(options)) => apps::serve(options),
        Some(Command::Profile(options)) => runtime()?.block_on(profile::run(options)),
        None => runtime()?.block_on(measure(&scenarios, &plan)),
    }
}

async fn measure(chosen: &[String], plan: &Plan) -> Result<()> {
    ensure!(!plan.writes() || !cfg!(debug_assertions), "a debug build writes no figures: use benches/run");
    let mut failed = Vec::new();
    for &name in
        scenarios::NAMES.iter().filter(|name| chosen.is_empty() || chosen.iter().any(|it| it == *name))
    {
        let start = Instant::now();
        println!("## {name}\n");
        match scenarios::run(name, plan).await {
            Ok(section) => {
                println!("{section}\n");
                if plan.writes() {
                    section.write(name)?;
                }
            }
            Err(error) => {
                eprintln!("{name} failed: {error:#}");
                failed.push(name);
            }
        }
        eprintln!("({name} took {:.0?})\n", start.elapsed());
    }
    ensure!(failed.is_empty(), "these scenarios failed, and keep their old figures: {}", failed.join(", "));
    Ok(())
}
