//! Two copies of one request, sent at once.

use std::sync::Arc;

use axum::response::IntoResponse;
use futures_util::future::{join_all, select};
use onceward_harness::{Postgres, Process, example};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::rig::*;

const RACES: usize = 1000;
/// So many races share a round, and with it a gate that holds their handlers.
const ABREAST: usize = 10;

/// `send` takes a side, a key and a round, and gives a gist. `open` lets that round's handlers return.
async fn race(send: impl Fn(usize, usize, usize) -> JoinHandle<String>, open: impl AsyncFn(usize)) {
    for round in 1..=RACES / ABREAST {
        let keys = round * ABREAST..(round + 1) * ABREAST;
        let losers =
            join_all(keys.map(|key| select(send(key % 2, key, round), send(1 - key % 2, key, round))));
        let losers =
            tokio::time::timeout(120 * SECOND, losers).await.expect("both copies reached the handler");
        open(round).await;
        for (loser, winner) in losers.into_iter().map(|race| race.factor_first()) {
            assert_eq!(
                [loser.unwrap(), winner.into_inner().await.unwrap()],
                ["409 in-progress", "201 final"]
            );
        }
    }
}

async fn race_in_one_process(site: Site) {
    let (app, gate) = (site.app(Policy::plain()), Arc::new(watch::Sender::new(0)));
    let send = |_, key: usize, round| {
        let (app, mut gate) = (app.clone(), gate.subscribe());
        let call = post(key.to_string()).handled(async move {
            _ = gate.wait_for(|open| *open >= round).await;
            StatusCode::CREATED.into_response()
        });
        tokio::spawn(async move { app.send(call).await.gist() })
    };
    race(send, async |round| _ = gate.send_replace(round)).await;
    assert_eq!(app.runs(), RACES);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_of_1000_races_has_one_winner_on_memory() {
    race_in_one_process(Site::memory()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_of_1000_races_has_one_winner_on_postgres() {
    race_in_one_process(Site::postgres().await).await;
}

#[tokio::test]
async fn each_of_1000_races_has_one_winner_across_two_processes() {
    let (url, client) = (Postgres::shared().database().url(), wire::client());
    let serve = async || Process::serve(example("testbed").args(["--store", &url])).await;
    let servers = [serve().await, serve().await];
    let send = |side: usize, key: usize, round| {
        let request = client.post(servers[side].url(&format!("/pay?gate={round}"))).bearer_auth("acct");
        tokio::spawn(async move { wire::send(request.header("idempotency-key", key)).await.gist() })
    };
    let open = async |round| {
        for server in &servers {
            wire::send(client.put(server.url(&format!("/gate/{round}")))).await.is("200");
        }
    };
    race(send, open).await;
    let mut runs = Vec::new();
    for server in &servers {
        runs.push(wire::send(client.get(server.url("/count"))).await.json().as_u64().unwrap());
    }
    assert!(runs.iter().sum::<u64>() == RACES as u64 && !runs.contains(&0), "{runs:?}");
}
