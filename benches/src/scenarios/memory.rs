//! The memory store beside autumn-web's: the CPU that each adds, and rates over HTTP.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::direct::Direct;
use crate::duel::Work;
use crate::load::Arrival;
use crate::payment::PAYMENT;
use crate::plan::Plan;
use crate::report::{Goal, Section, cells, figure};
use crate::server::Server;
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let contenders = [Setup::BARE, Setup::MEMORY, Setup::AUTUMN];
    section.table("CPU added | onceward, µs | autumn-web, µs | Ratio | Goal");
    for keys in [2_000, 50_000] {
        let cost = async |setup: &Setup| {
            let mut direct = Direct::new(setup, plan.size(keys), "application/json", PAYMENT.into()).await?;
            Ok([direct.pass().await?, direct.pass().await?])
        };
        let found = plan.compare(&contenders, cost).await?;
        for (at, work) in ["Fresh key", "Replay"].into_iter().enumerate() {
            let added = [1, 2].map(|contender| found[contender][at] - found[0][at]);
            section.row(format!("{work}, of {} | {}", figure(keys as f64), Goal::AtMost(0.5).compare(added)));
        }
    }

    section.table("Requests/s | No layer | onceward | autumn-web");
    for work in [Work::fresh(1), Work::fresh(64), Work::fresh(256), Work::REPLAYS] {
        let measure = async |setup: &Setup| {
            let arrival = Arrival::Closed(work.1);
            Ok([Server::sample(setup, &cluster, work.requests(), arrival, plan.time() / 3).await?.run.rate()])
        };
        section.row(format!(
            "{} | {}",
            work.name(),
            cells(&plan.compare(&contenders, measure).await?.concat())
        ));
    }
    Ok(section)
}
