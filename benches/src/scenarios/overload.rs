//! Ten times more load than the store can take.

use anyhow::{Result, ensure};
use onceward_harness::Postgres;

use crate::load::{Answer, Arrival, Requests, most, watch};
use crate::plan::Plan;
use crate::report::{Section, cells, figure, verdict};
use crate::server::Server;
use crate::setup::Setup;
use crate::usage::resident_mib;

/// One machine cannot send ten times what a healthy store takes, so each new record costs 2 ms more.
const SLOW_DOWN: &str = "
    create function slow() returns trigger language plpgsql as
        'begin perform pg_sleep(count(*) / 500.0) from added; return null; end';
    create trigger slow after insert on onceward_records referencing new table as added execute function slow()";

const PERIODS: u32 = 4;
/// More than the store lets wait, so that the excess reaches the server.
const CONNECTIONS: usize = 8000;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let server = Server::start(&Setup::POSTGRES, &cluster).await?;
    server.database().sql(SLOW_DOWN);
    let capacity = server.measure(Requests::FRESH, Arrival::Closed(256), plan.time()).await?.run.rate();
    let (period, count) = (4 * plan.time(), server.count().await?);
    let arrival = Arrival::Fixed { rate: 10.0 * capacity, connections: CONNECTIONS };
    let load = server.offer(Requests::FRESH, arrival, period * PERIODS);
    let (run, readings) = watch(load, period / 8, async || resident_mib(server.process.id())).await?;
    let resident: Vec<_> =
        (0..PERIODS).map(|at| most(&readings, period * at..period * (at + 1), |it| *it)).collect();
    let (ran, served) = (server.count().await? - count, run.answers.iter().filter(|it| !it.refused).count());
    ensure!(ran == served, "the handler ran {ran} times for {served} answers of 201");

    let [capacity, offered] = [capacity, 10.0 * capacity].map(figure);
    section.text(format!("The slowed store takes {capacity} keys a second, and is offered {offered}."));
    section.table("Under overload | Measured | Goal");
    let refusal = run.latency_where(0.99, |it| it.refused);
    section.row(format!("p99 of a 503 | {} ms | ≤ 100 ms: {}", figure(refusal), verdict(refusal <= 100.0)));
    let growth = resident[resident.len() - 1] / resident[resident.len() / 2 - 1];
    section.row(format!(
        "Memory at the end, to that halfway | {}× | ≤ 1.1×: {}",
        figure(growth),
        verdict(growth <= 1.1)
    ));

    section.table(
        "Seconds | 201s/s | 503s/s | 201, median ms | 503, median ms | 503, p99 ms | Server's memory, MiB",
    );
    for (number, resident) in (0..).zip(resident) {
        let (from, to) = (period * number, period * (number + 1));
        let with =
            |refused| move |it: &Answer| it.refused == refused && (from..to).contains(&(it.due - run.start));
        let rate =
            |refused| run.answers.iter().filter(|it| with(refused)(it)).count() as f64 / period.as_secs_f64();
        let latency = |share, refused| run.latency_where(share, with(refused));
        let found =
            [rate(false), rate(true), latency(0.5, false), latency(0.5, true), latency(0.99, true), resident];
        section.row(format!("{:.0} to {:.0} | {}", from.as_secs_f64(), to.as_secs_f64(), cells(&found)));
    }
    Ok(section)
}
