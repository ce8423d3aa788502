//! The `operations` example, as a process.

use onceward_client::{Client, MemoryJournal};
use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::{Process, example, seed, until};
use serde_json::{Value, json};

pub(crate) async fn start(arguments: &[&str]) -> Process {
    Process::serve(example("operations").args(arguments)).await
}

pub(crate) async fn fetch(server: &Process, path: &str) -> String {
    reqwest::get(server.url(path)).await.unwrap().text().await.unwrap()
}

pub(crate) fn caller(url: String) -> Client {
    Client::builder(url, MemoryJournal::new()).bearer_auth("acct_1").build().unwrap()
}

#[tokio::test]
async fn the_reported_duplicate_rate_is_the_injected_one() {
    let server = start(&["--rate", "0"]).await;
    let network = Proxy::start(server.address(), seed()).unwrap();
    let caller = caller(network.url(""));
    for number in 0..30 {
        match number % 6 {
            0 => network.inject(Fault::DropReply),
            3 => network.inject(Fault::Duplicate),
            _ => {}
        }
        let order = json!({ "order": number.to_string(), "cents": 100 });
        assert_eq!(caller.post("/payments").json(&order).send().await.unwrap().status(), 201);
    }
    // A refusal is neither fresh nor a duplicate.
    assert_eq!(reqwest::Client::new().post(server.url("/payments")).send().await.unwrap().status(), 400);
    network.drained().await;

    // If a copy overtakes its original, the caller is told `in-progress` and asks again: one more duplicate.
    let (copies, resends) = (5, network.exchanges() - 30);
    assert!(resends >= 5);
    let injected = copies + resends;
    let node = async || {
        serde_json::from_str::<Value>(&fetch(&server, "/console/api/overview").await).unwrap()["node"].take()
    };
    let window = node().await["window"].take();
    assert_eq!([&window["duplicates"], &window["requests"]], [injected, 30 + injected]);
    assert!(
        (window["duplicate_rate"].as_f64().unwrap() - injected as f64 / (30 + injected) as f64).abs() < 1e-9
    );

    let metrics = fetch(&server, "/metrics").await;
    let total = |result: &str| -> u64 {
        let series = format!("onceward_requests_total{{namespace=\"payments\",result=\"{result}\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse().unwrap()
    };
    assert_eq!([total("fresh"), total("replayed") + total("in-progress")], [30, injected]);

    until("the chart's points to add up", async || {
        let points = node().await["points"].take();
        points.as_array().unwrap().iter().filter_map(|point| point["duplicates"].as_u64()).sum::<u64>()
            == injected
    })
    .await;
}
