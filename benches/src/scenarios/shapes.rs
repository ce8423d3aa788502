//! Other shapes of traffic: many scopes, one hot key, and streamed responses.

use std::time::Duration;

use anyhow::{Result, ensure};
use onceward_harness::Postgres;

use crate::load::{Arrival, Keys, Requests};
use crate::plan::Plan;
use crate::report::{Section, cells};
use crate::server::Server;
use crate::setup::{Setup, Store};

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let fresh = Requests::FRESH;
    let streamed = |path, length| Requests { path, other_body: Some(length), ..fresh };
    let contenders: Vec<_> = [Setup::BARE].into_iter().chain(Store::KINDS.map(Setup::onceward)).collect();
    section.table(&format!("Requests/s | No layer | {}", Store::KINDS.map(Store::name).join(" | ")));
    for (work, requests, connections) in [
        ("Fresh keys in a million scopes", Requests { scopes: 1_000_000, ..fresh }, 64),
        ("Replays of one key", Requests { keys: Keys::Known(1), ..fresh }, 256),
        ("Streamed responses of 16 KiB", streamed("/stream/4", 16 << 10), 16),
        ("Streamed responses of 1 MiB", streamed("/stream/256", 1 << 20), 4),
    ] {
        let measure = async |setup: &Setup| {
            let arrival = Arrival::Closed(connections);
            Ok([Server::sample(setup, &cluster, requests, arrival, plan.time() / 4).await?.run.rate()])
        };
        let rates = plan.compare(&contenders, measure).await?.concat();
        section.row(format!("{work}, {connections} connections | {}", cells(&rates)));
    }

    let wait = async |&store: &Store| {
        let setup = Setup { patience: Some(Duration::from_secs(10)), ..Setup::onceward(store) };
        let server = Server::start(&setup, &cluster).await?;
        let requests = Requests { path: "/slow/300", keys: Keys::Only(0), ..fresh };
        let run = server.load(requests, Arrival::Closed(1000), Duration::ZERO).await?;
        ensure!(server.count().await? == 1, "the handler ran more than once");
        Ok([run.latency(0.5), run.latency(1.0)])
    };
    section.table("1,000 callers wait on one key, whose handler takes 300 ms | Median, ms | Last, ms");
    for (found, store) in plan.compare(&Store::KINDS, wait).await?.iter().zip(Store::KINDS) {
        section.row(format!("{} | {}", store.name(), cells(found)));
    }
    Ok(section)
}
