//! Steady load with a short retention: whether the table levels off, and the server's memory with it.

use anyhow::{Result, ensure};
use onceward_harness::{Database, Postgres};

use crate::load::{Arrival, Requests};
use crate::plan::Plan;
use crate::records::stored_bytes;
use crate::report::{Chart, Goal, Section, cells};
use crate::server::Server;
use crate::setup::Setup;
use crate::usage::{MIB, resident_mib};

const SAMPLES: usize = 60;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (step, rate) = (plan.time(), plan.size(5000) as f64);
    // Time is compressed: the retention is seconds, so autovacuum looks more often than once a minute.
    let cluster = Postgres::builder().setting("autovacuum_naptime", "5s").start();
    let server = Server::start(&Setup { retention: Some(step * 4), ..Setup::POSTGRES }, &cluster).await?;
    let watch = async {
        let (mut samples, mut ticks) = (Vec::new(), tokio::time::interval(step));
        ticks.tick().await;
        for _ in 0..SAMPLES {
            ticks.tick().await;
            let database = server.database().clone();
            let [rows, mib] = tokio::task::spawn_blocking(move || weigh(&database)).await??;
            samples.push([rows, mib, resident_mib(server.process.id())?]);
        }
        Ok(samples)
    };
    let load = server.load(Requests::FRESH, Arrival::Fixed(rate), step * SAMPLES as u32);
    let (run, samples) = tokio::try_join!(load, watch)?;
    ensure!(server.count().await? == run.answers.len(), "the handler did not run once for each key");

    let mut section = Section::default();
    section.table("The most of | Last third | Middle third | Ratio | Goal");
    for (at, name) in ["Records", "Table and indexes, MiB", "Server's memory, MiB"].into_iter().enumerate() {
        let most = |third: usize| {
            samples[third * SAMPLES / 3..][..SAMPLES / 3].iter().fold(0.0, |most, it| it[at].max(most))
        };
        section.row(format!("{name} | {}", Goal::AtMost(1.1).compare([most(2), most(1)])));
    }
    section.table("Seconds | Served | Records | Table and indexes, MiB | Server's memory, MiB | p99, ms");
    let (mut sizes, mut latencies) = (vec![(0.0, 0.0)], Vec::new());
    for (number, [rows, mib, resident]) in (1..).zip(samples) {
        let end = step * number;
        let p99 = run.latency_where(0.99, |it| (end - step..end).contains(&(it.due - run.start)));
        let seconds = end.as_secs_f64();
        sizes.push((seconds, mib));
        latencies.push((seconds, p99));
        if number % 10 == 0 {
            section.row(format!("{seconds:.0} | {}", cells(&[rate * seconds, rows, mib, resident, p99])));
        }
    }
    let panels = vec![("On disk, MiB", sizes), ("p99, ms", latencies)];
    section.chart("steady", Chart::OverTime { title: "Steady load with a short retention", panels });
    Ok(section)
}

/// The number of records, and their MiB.
fn weigh(database: &Database) -> Result<[f64; 2]> {
    Ok([database.sql("select count(*) from onceward_records").parse()?, stored_bytes(database)? / MIB])
}
