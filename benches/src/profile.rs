//! One contender under `perf record`.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use onceward_harness::Postgres;

use crate::direct::Direct;
use crate::duel::Work;
use crate::load::Arrival;
use crate::payment::PAYMENT;
use crate::report::figure;
use crate::server::Server;
use crate::setup::{Setup, Store};
use crate::usage::family;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    setup: Setup,
    /// Sends known keys instead of fresh ones.
    #[arg(long)]
    replays: bool,
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// Calls the router without a socket, on the memory store.
    #[arg(long, conflicts_with = "connections")]
    in_process: bool,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Passed to `perf record`, such as `--call-graph dwarf` or `-o FILE`.
    #[arg(last = true)]
    perf: Vec<String>,
}

pub async fn run(options: Options) -> Result<()> {
    if options.in_process { in_process(&options).await } else { over_http(&options).await }
}

async fn over_http(options: &Options) -> Result<()> {
    let cluster = Postgres::start();
    let server = Server::start(&options.setup, &cluster).await?;
    let requests = if options.replays { Work::REPLAYS } else { Work::fresh(1) }.requests();
    let arrival = Arrival::Closed(options.connections.into());
    server.prime(requests).await?;
    // This opens the store's connections, so that their processes are there to be recorded.
    server.load(requests, arrival, Duration::from_millis(500)).await?;

    let mut ids = vec![server.process.id().to_string()];
    if let Some(store) = server.storage.process_id() {
        ids.extend(family(store)?.map(|it| it.pid.to_string()));
    }
    let sample = record(options, &ids, async |time| server.measure(requests, arrival, time).await).await?;
    let found = [sample.run.rate(), sample.run.latency(0.99), sample.server_cpu, sample.store_cpu];
    let [rate, p99, server, store] = found.map(figure);
    println!("{rate} requests/s, p99 {p99} ms; CPU: {server} µs in the server, {store} µs in the store");
    Ok(())
}

async fn in_process(options: &Options) -> Result<()> {
    ensure!(options.setup.store == Store::Memory, "--in-process needs the memory store");
    let new = async || Direct::new(&options.setup, 50_000, "application/json", PAYMENT.into()).await;
    let mut direct = new().await?;
    let mut cpu = direct.pass().await?;
    let passes = async |time| {
        let start = Instant::now();
        while start.elapsed() < time {
            if !options.replays {
                direct = new().await?;
            }
            cpu = direct.pass().await?;
        }
        Ok(())
    };
    record(options, &[std::process::id().to_string()], passes).await?;
    println!("CPU: {} µs, with the router and the handler", figure(cpu));
    Ok(())
}

async fn record<T>(
    options: &Options,
    ids: &[String],
    work: impl AsyncFnOnce(Duration) -> Result<T>,
) -> Result<T> {
    let mut perf = Command::new("perf");
    perf.args(["record", "-p", &ids.join(",")]).args(&options.perf);
    let mut perf =
        perf.args(["--", "sleep", &options.seconds.to_string()]).spawn().context("could not start perf")?;
    let found = work(Duration::from_secs(options.seconds)).await;
    ensure!(perf.wait()?.success(), "perf failed");
    found
}
