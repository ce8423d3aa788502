//! The examples of the layer, as real processes.

use onceward_harness::{Process, example, until_some};
use reqwest::RequestBuilder;

use crate::rig::wire::{client, send};
use crate::rig::*;

fn charge(server: &Process, key: &str) -> RequestBuilder {
    client()
        .post(server.url("/charges"))
        .header("idempotency-key", key)
        .json(&serde_json::json!({"amount": 5}))
}

#[tokio::test]
async fn middleware_outside_the_layer_acts_on_each_replay() {
    let server = Process::serve(example("middleware").env("RUST_LOG", "tower_http=debug")).await;
    let from = |origin| charge(&server, "k").header("origin", origin);

    let denied = send(from("https://shop.example")).await.is("401");
    assert_eq!(denied.header("access-control-allow-origin"), Some("https://shop.example"));

    let zipped = from("https://shop.example").bearer_auth("acct.old").header("accept-encoding", "gzip");
    let first = send(zipped).await.is("201 final");
    assert_eq!(first.header("content-encoding"), Some("gzip"));
    assert!(first.header("access-control-expose-headers").unwrap().contains("idempotency-outcome"));

    let replay = send(from("https://admin.example").bearer_auth("acct.new")).await.is("201 final replayed");
    assert_eq!((replay.header("content-encoding"), &replay.json()["id"]), (None, &"ch_1".into()));
    assert_eq!(replay.header("access-control-allow-origin"), Some("https://admin.example"));

    send(charge(&server, "k")).await.is("401");
    assert_eq!(send(charge(&server, "k").bearer_auth("other")).await.is("201 final").json()["id"], "ch_2");
    assert_eq!(server.log().matches("finished processing request").count(), 5);

    let preflight =
        client().request(Method::OPTIONS, server.url("/charges")).header("origin", "https://shop.example");
    let preflight = send(preflight.header("access-control-request-method", "POST")).await.is("200");
    assert!(preflight.header("access-control-allow-headers").unwrap().contains("idempotency-key"));
}

#[tokio::test]
async fn neither_a_timeout_nor_a_shutdown_cuts_a_charge_short() {
    let mut server =
        Process::serve(example("middleware").args(["--timeout-ms", "20", "--bank-ms", "500"])).await;
    let pay = async |key| send(charge(&server, key).bearer_auth("acct")).await;
    pay("k").await.is("408");
    let result = async || Some(pay("k").await).filter(|answer| answer.status.is_success());
    assert_eq!(until_some("the result", result).await.is("201 final replayed").json()["id"], "ch_1");

    until("the claim", async || pay("last").await.status != 408).await;
    server.terminate();
    assert!(server.wait().await.success());
    assert!(server.log().contains("charged ch_2"), "{}", server.log());
}

#[tokio::test]
async fn the_layer_works_on_plain_hyper() {
    let server = Process::serve(&mut example("plain_hyper")).await;
    let pay = |key, amount: &'static str| {
        client().post(server.url("/")).header("idempotency-key", key).body(amount)
    };
    send(pay("k", "five")).await.is("400 not-done");
    send(pay("l", "5")).await.is("200 final").says("ch_1 for 5\n");
    send(pay("l", "5")).await.is("200 final replayed").says("ch_1 for 5\n");
    send(pay("l", "6")).await.is("422 key-reused");
}
