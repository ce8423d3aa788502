//! Latency at a fixed arrival rate that cratestack can sustain.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::load::{Arrival, Requests};
use crate::plan::Plan;
use crate::report::{Goal, Section, figure};
use crate::server::Server;
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let measure = async |setup: &Setup, arrival, time| {
        Server::sample(setup, &cluster, Requests::FRESH, arrival, time).await
    };
    let peak = async |&connections: &usize| {
        Ok([measure(&Setup::CRATESTACK, Arrival::Closed(connections), plan.time() / 2).await?.run.rate()])
    };
    let rate = 0.8 * plan.compare(&[16, 64, 256], peak).await?.concat().into_iter().fold(0.0, f64::max);
    let latencies = async |setup: &Setup| {
        let run = measure(setup, Arrival::Fixed { rate, connections: 256 }, 2 * plan.time()).await?.run;
        Ok([run.latency(0.5), run.latency(0.99)])
    };
    let found = plan.compare(&[Setup::POSTGRES, Setup::CRATESTACK], latencies).await?;
    section
        .table(&format!("At {} fresh keys/s | onceward, ms | cratestack, ms | Ratio | Goal", figure(rate)));
    for (at, name, goal) in [(0, "Median", Goal::None), (1, "p99", Goal::AtMost(0.5))] {
        section.row(format!("{name} | {}", goal.compare([found[0][at], found[1][at]])));
    }
    Ok(section)
}
