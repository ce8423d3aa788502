//! The `rollout` example, as real processes.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use onceward_harness::{Postgres, Process, example, until};
use reqwest::{Client, RequestBuilder};

async fn node(store: &str, stage: &str, more: &[&str]) -> Process {
    Process::serve(example("rollout").args(["--store", store, "--stage", stage]).args(more)).await
}

fn charge(http: &Client, url: &str, order: &str) -> RequestBuilder {
    http.post(url).bearer_auth("acct_1").body(order.to_owned())
}

fn charged(node: &Process) -> Vec<String> {
    node.log().lines().filter_map(|line| line.strip_prefix("charging ")).map(str::to_owned).collect()
}

#[tokio::test]
async fn each_stage_asks_more_of_callers() {
    let stages = [
        ("observe", [201, 201], 4),
        ("optional", [201, 201], 3),
        ("by-version", [201, 400], 2),
        ("required", [400, 400], 1),
    ];
    for (stage, keyless, charges) in stages {
        let (node, http) = (node("memory", stage, &["--charge-ms", "0"]).await, Client::new());
        let status = async |header, value| {
            charge(&http, &node.url("/charges"), "x").header(header, value).send().await.unwrap().status()
        };
        assert_eq!([status("app-version", "7").await, status("app-version", "8").await], keyless, "{stage}");
        assert_eq!([status("idempotency-key", "k").await, status("idempotency-key", "k").await], [201, 201]);
        assert_eq!(charged(&node).len(), charges, "{stage}");
    }
}

#[tokio::test]
async fn a_rolling_restart_under_load_parks_nothing() {
    let database = Postgres::shared().database();
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(node(&database.url(), "required", &[]).await);
    }
    let urls: Vec<_> = nodes.iter().map(|node| node.url("/charges")).collect();
    let stop = Arc::new(AtomicBool::new(false));
    let callers: Vec<_> =
        (0..24).map(|caller| tokio::spawn(keep_paying(caller, urls.clone(), stop.clone()))).collect();

    for node in &mut nodes {
        let before = charged(node).len();
        until("the node to be under load", async || charged(node).len() >= before + 16).await;
        node.terminate();
        assert!(node.wait().await.success());
        node.restart().await;
    }
    stop.store(true, SeqCst);
    let paid: usize = futures_util::future::try_join_all(callers).await.unwrap().into_iter().sum();

    let charges: Vec<_> = nodes.iter().flat_map(charged).collect();
    assert_eq!((charges.len(), charges.iter().collect::<HashSet<_>>().len()), (paid, paid));
    assert_eq!(database.sql("select state, count(*) from onceward_records group by 1"), format!("5|{paid}"));
}

/// Leaves each first attempt early, so that only the drain knows of its handler. Says how many orders it paid.
async fn keep_paying(caller: usize, urls: Vec<String>, stop: Arc<AtomicBool>) -> usize {
    let (http, mut paid) = (Client::new(), 0);
    while !stop.load(SeqCst) {
        let order = format!("{caller}-{paid}");
        let attempt =
            || charge(&http, &urls[fastrand::usize(..urls.len())], &order).header("idempotency-key", &order);
        _ = attempt().timeout(Duration::from_millis(50)).send().await;
        let answered = async || match attempt().send().await.map(|response| response.status().as_u16()) {
            Ok(201) => Some(()),
            Ok(409 | 503) | Err(_) => None,
            Ok(status) => panic!("{order} got {status}"),
        };
        while answered().await.is_none() {
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        paid += 1;
    }
    paid
}

#[tokio::test]
async fn a_handler_that_hangs_does_not_outlast_the_grace_period() {
    let mut node = node("memory", "required", &["--charge-ms", "3600000", "--grace-ms", "100"]).await;
    tokio::spawn(charge(&Client::new(), &node.url("/charges"), "x").header("idempotency-key", "k").send());
    until("the handler to run", async || !charged(&node).is_empty()).await;
    node.terminate();
    assert_eq!(node.wait().await.code(), Some(1));
}
