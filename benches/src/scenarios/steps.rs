//! A three-phase handler: the latency that steps add, and many slow calls on a small pool.

use std::time::Duration;

use anyhow::{Result, ensure};
use onceward_harness::Postgres;

use crate::load::{Arrival, Requests};
use crate::payment::RECEIPT_LENGTH;
use crate::plan::Plan;
use crate::report::{Goal, Section, cells, figure, verdict};
use crate::server::Server;
use crate::setup::{App, Setup, Store};

const RIDES: Requests = Requests { path: "/rides", other_body: Some(RECEIPT_LENGTH), ..Requests::FRESH };

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let provider = Server::start(&Setup::BARE, &cluster).await?;
    let rides = async |app, provider_millis: u32, callers, time| {
        let url = provider.process.url(&format!("/slow/{provider_millis}"));
        let server =
            Server::start(&Setup { provider: Some(url), ..Setup::new(app, Store::Postgres) }, &cluster)
                .await?;
        let before = provider.count().await?;
        let run = server.load(RIDES, Arrival::Closed(callers), time).await?;
        let stored: usize = server.database().sql("select count(charge) from rides").parse()?;
        ensure!(
            [stored, provider.count().await? - before] == [run.answers.len(); 2],
            "rides and charges differ"
        );
        Ok(run)
    };
    let apps = [App::Onceward, App::Bare];
    section.table("Rides | With steps, ms | Without the library, ms | Ratio | Goal");

    let lone = async |&app: &App| Ok([rides(app, 50, 1, plan.time()).await?.latency(0.5)]);
    let found = plan.compare(&apps, lone).await?.concat();
    section.row(format!(
        "One caller, a provider of 50 ms: median | {}",
        Goal::AtMost(1.04).compare([found[0], found[1]])
    ));

    let crowd =
        async |&app: &App| Ok([rides(app, 1000, 500, Duration::ZERO).await?.elapsed.as_secs_f64() * 1e3]);
    let found = plan.compare(&apps, crowd).await?.concat();
    section.row(format!(
        "500 at once, a provider of 1 s: all done | {} | {}× | < 3,000 ms: {}",
        cells(&found),
        figure(found[0] / found[1]),
        verdict(found[0] < 3000.0)
    ));
    Ok(section)
}
