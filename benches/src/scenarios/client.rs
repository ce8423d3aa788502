//! The SDK on each journal, beside plain reqwest.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use onceward_harness::Postgres;

use crate::callers::{Journal, payment};
use crate::payment::{PAYMENT, is_receipt};
use crate::plan::{Plan, quantile};
use crate::report::{Goal, Section, cells, figure};
use crate::server::Server;
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let server = Server::start(&Setup::BARE, &cluster).await?;
    let large = Bytes::from(format!("[{}]", [PAYMENT; 1300].join(",")));
    let measure = async |journal: &Option<Journal>| {
        let Some(journal) = journal else {
            let (client, url) = (reqwest::Client::new(), server.process.url("/pay"));
            let send = async |body, _| {
                let response =
                    client.post(&url).header("content-type", "application/json").body(body).send().await?;
                let (status, body) = (response.status(), response.bytes().await?);
                ensure!(status == 201 && is_receipt(&body, b""), "a wrong answer");
                Ok(())
            };
            return figures(plan, &large, send).await;
        };
        let (builder, _place) = journal.client(&server.process.url(""), &cluster).await?;
        let client = builder.build()?;
        let send = async |body, name: Option<u64>| {
            let mut request = payment(&client, "/pay", body);
            if let Some(name) = name {
                request = request.operation(format!("invoice-{name}"));
            }
            let response = request.send().await?;
            let is_right = response.key().is_some_and(|key| is_receipt(response.bytes(), key.as_bytes()));
            ensure!(response.status() == 201 && is_right, "a wrong answer");
            Ok(())
        };
        figures(plan, &large, send).await
    };
    let contenders: Vec<_> = [None].into_iter().chain(Journal::ALL.map(Some)).collect();
    let found = plan.compare(&contenders, measure).await?;
    let names = contenders.iter().map(|it| it.map_or("Plain reqwest", Journal::name));
    let goals = [Goal::None, Goal::AtLeast(0.8), Goal::AtLeast(0.33), Goal::None];

    section.table("Caller | Requests/s, 64 at once | Ratio | Goal | A lone request, µs | Added, µs");
    let [plain_rate, plain_latency, ..] = found[0];
    for ((name, goal), &[rate, latency, ..]) in names.clone().zip(goals).zip(&found) {
        let lone = cells(&[latency, latency - plain_latency]);
        section.row(format!("{name} | {} | {} | {lone}", figure(rate), goal.judge(rate / plain_rate)));
    }
    section.table("Requests/s | Named operations, 64 at once | Bodies of 256 KiB, 8 at once");
    for (name, found) in names.zip(&found) {
        section.row(format!("{name} | {}", cells(&found[2..])));
    }
    Ok(section)
}

/// The rate of 64 callers, the median microseconds of one, and the rates of named operations and of large bodies.
async fn figures(
    plan: &Plan,
    large: &Bytes,
    send: impl AsyncFn(Bytes, Option<u64>) -> Result<()>,
) -> Result<[f64; 4]> {
    let (time, names) = (plan.time(), Cell::new(0));
    let small = async || send(PAYMENT.into(), None).await;
    let named = async || send(PAYMENT.into(), Some(names.replace(names.get() + 1))).await;
    call(64, time / 6, &small).await?;
    Ok([
        call(64, time, &small).await?.rate,
        call(1, time / 4, &small).await?.median_micros,
        call(64, time / 4, &named).await?.rate,
        call(8, time / 4, &async || send(large.clone(), None).await).await?.rate,
    ])
}

struct Calls {
    rate: f64,
    median_micros: f64,
}

async fn call(callers: usize, time: Duration, send: &impl AsyncFn() -> Result<()>) -> Result<Calls> {
    let start = Instant::now();
    let caller = async |_| {
        let mut latencies = Vec::new();
        while start.elapsed() < time {
            let sent = Instant::now();
            send().await?;
            latencies.push(sent.elapsed().as_secs_f64() * 1e6);
        }
        anyhow::Ok(latencies)
    };
    let latencies = try_join_all((0..callers).map(caller)).await?.concat();
    Ok(Calls {
        rate: latencies.len() as f64 / start.elapsed().as_secs_f64(),
        median_micros: quantile(latencies, 0.5),
    })
}
