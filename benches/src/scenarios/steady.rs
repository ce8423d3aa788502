//! Steady load with a short retention: whether the table levels off, and the server's memory with it.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use onceward_harness::{Database, Postgres};

use crate::load::{Arrival, Requests, most, watch};
use crate::plan::Plan;
use crate::records::stored_bytes;
use crate::report::{Chart, Goal, Section, cells};
use crate::server::Server;
use crate::setup::Setup;
use crate::usage::{MIB, resident_mib};

pub async fn run(plan: &Plan) -> Result<Section> {
    let (step, rate) = (plan.time(), plan.size(5000) as f64);
    // Time is compressed: the retention is seconds, so autovacuum looks more often than once a minute.
    let cluster = Postgres::builder().setting("autovacuum_naptime", "5s").start();
    let server = Server::start(&Setup { retention: Some(step * 4), ..Setup::POSTGRES }, &cluster).await?;
    let read = async || {
        let database = server.database().clone();
        let [rows, mib] = tokio::task::spawn_blocking(move || weigh(&database)).await??;
        Ok([rows, mib, resident_mib(server.process.id())?])
    };
    let time = step * 60;
    let load = server.load(Requests::FRESH, Arrival::Fixed { rate, connections: 1024 }, time);
    let (run, readings) = watch(load, step, read).await?;
    ensure!(server.count().await? == run.answers.len(), "the handler did not run once for each key");

    let mut section = Section::default();
    section.table("The most of | Last third | Middle third | Ratio | Goal");
    for (at, name) in ["Records", "Table and indexes, MiB", "Server's memory, MiB"].into_iter().enumerate() {
        let thirds =
            [2, 1].map(|third| most(&readings, time * third / 3..time * (third + 1) / 3, |it| it[at]));
        section.row(format!("{name} | {}", Goal::AtMost(1.1).compare(thirds)));
    }
    let p99 = |span: Range<Duration>| run.latency_where(0.99, |it| span.contains(&(it.due - run.start)));
    section.table("Seconds | Most records | Table and indexes, MiB | Server's memory, MiB | p99, ms");
    for sixth in 0..6 {
        let span = time * sixth / 6..time * (sixth + 1) / 6;
        let [rows, mib, resident] = [0, 1, 2].map(|at| most(&readings, span.clone(), |it| it[at]));
        let (from, to) = (span.start.as_secs(), span.end.as_secs());
        section.row(format!("{from} to {to} | {}", cells(&[rows, mib, resident, p99(span)])));
    }
    let sizes = readings.iter().map(|(at, [_, mib, _])| (at.as_secs_f64(), *mib)).collect();
    let latencies =
        readings.iter().map(|&(at, _)| (at.as_secs_f64(), p99(at.saturating_sub(step)..at))).collect();
    let panels = vec![("On disk, MiB", sizes), ("p99, ms", latencies)];
    section.chart("steady", Chart::OverTime { title: "Steady load with a short retention", panels });
    Ok(section)
}

/// The number of records, and their MiB.
fn weigh(database: &Database) -> Result<[f64; 2]> {
    Ok([database.sql("select count(*) from onceward_records").parse()?, stored_bytes(database)? / MIB])
}
