//! A table of 10 million records beside one of 100,000.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::load::{Arrival, Keys, Requests};
use crate::payment::RECEIPT_LENGTH;
use crate::plan::Plan;
use crate::records::{NUMBERED, fill};
use crate::report::{Goal, Section, figure};
use crate::server::Server;
use crate::setup::Setup;

const FRESH: Requests = Requests { scopes: 100, ..Requests::FRESH };

pub async fn run(plan: &Plan) -> Result<Section> {
    // With the default, the fill would spend most of its time on checkpoints.
    let cluster = Postgres::builder().setting("max_wal_size", "4GB").start();
    let [large, small] = [plan.size(plan.size(10_000_000)), plan.size(100_000)];
    let table = async |count| {
        let server = Server::start(&Setup::POSTGRES, &cluster).await?;
        fill(&server, FRESH, count, NUMBERED).await?;
        anyhow::Ok(server)
    };
    let measure = async |server: &Server<'_>, count: usize| {
        let keys = Keys::Known(count / FRESH.scopes);
        let replays = Requests { keys, other_body: Some(RECEIPT_LENGTH), ..FRESH };
        let replays = server.measure(replays, Arrival::Closed(64), plan.time()).await?.run;
        let fresh = server.measure(FRESH, Arrival::Closed(64), plan.time()).await?.run;
        Ok([fresh.rate(), fresh.latency(0.99), replays.rate(), replays.latency(0.99)])
    };
    let large_table = table(large).await?;
    // A round's fresh keys would make the small table less small, so each round has a new one.
    let turn = async |&count: &usize| {
        if count == small {
            return measure(&table(small).await?, small).await;
        }
        cluster.sql("checkpoint");
        measure(&large_table, large).await
    };
    let found = plan.compare(&[large, small], turn).await?;

    let mut section = Section::default();
    let [large, small] = [large, small].map(|count| figure(count as f64));
    section.table(&format!("64 connections | {large} records | {small} records | Ratio | Goal"));
    let (rate, latency) = (Goal::AtLeast(0.75), Goal::AtMost(1.25));
    let rows = [
        ("Fresh keys/s", rate),
        ("Their p99, ms", latency),
        ("Replays/s, of random records", rate),
        ("Their p99, ms", latency),
    ];
    for (at, (name, goal)) in rows.into_iter().enumerate() {
        section.row(format!("{name} | {}", goal.compare([found[0][at], found[1][at]])));
    }
    Ok(section)
}
