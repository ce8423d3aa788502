//! Repair on read.

use std::time::Duration;

use axum::Router;
use http::Request;
use onceward_server::CallOutcome::{Lost, NotDone};
use serde_json::json;
use tokio::time::sleep;

use crate::completer::complete;
use crate::foreign::{at_most_once, deduplicated};
use crate::support::{Answer, Calls, Gate, Node, call, send, start};

async fn ask(node: &Node, account: Option<&str>, key: &str) -> Answer {
    let routes = Router::new().nest("/{version}/operations", node.idempotency.status_routes());
    let mut request = Request::get(format!("/v1/operations/{key}"));
    if let Some(account) = account {
        request = request.header("authorization", format!("Bearer {account}"));
    }
    call(&routes, request, "").await
}

#[tokio::test]
async fn it_says_where_an_operation_stands() {
    let (node, calls, gate) = (Node::in_memory(), Calls::giving([NotDone, Lost]), Gate::default());
    let (routes, held) = (at_most_once(&node, &calls), gate.clone());
    for key in ["pending", "parked", "a/b c?%"] {
        send(&routes, key).await;
    }
    start(&node.route(async move || held.pass().await), "running");
    gate.reached().await;
    for (path, key, state, outcome, status) in [
        ("running", "running", "running", "pending", None),
        ("pending", "pending", "pending", "pending", None),
        ("parked", "parked", "parked", "unknown", None),
        ("a/b%20c%3F%25", "a/b c?%", "finished", "final", Some(200)),
    ] {
        let reply = ask(&node, Some("alice"), path).await;
        assert_eq!(reply.json(), json!({ "key": key, "state": state, "outcome": outcome, "status": status }));
        assert_eq!(reply.headers["cache-control"], "no-store");
    }
}

#[tokio::test]
async fn it_shows_a_caller_only_its_own_keys_and_refuses_what_is_no_key() {
    let node = Node::in_memory();
    send(&node.route(async || ()), "k").await;
    let other = ask(&node, Some("bob"), "k").await;
    assert_eq!((other.status.as_u16(), &other.json()["outcome"]), (404, &json!(null)));
    assert_eq!(ask(&node, None, "k").await.gist(), "500 scope-missing");
    for key in ["%FF", "caf%C3%A9", "%20", &"k".repeat(256)] {
        assert_eq!(ask(&node, Some("alice"), key).await.gist(), "400 key-invalid", "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn asking_wakes_the_completer_and_polling_does_not_cut_its_backoff_short() {
    let (node, calls) = (Node::in_memory(), Calls::giving([NotDone, NotDone]));
    let routes = deduplicated(&node, &calls);
    complete(&node, &routes);
    send(&routes, "k").await;
    let poll_for = async |seconds| {
        for _ in 0..seconds {
            ask(&node, Some("alice"), "k").await;
            sleep(Duration::from_secs(1)).await;
        }
        calls.count()
    };
    // It looks every 5 s, and its first pause is between 30 and 60 s.
    assert_eq!([poll_for(6).await, poll_for(20).await, poll_for(50).await], [2, 2, 3]);
    assert_eq!(ask(&node, Some("alice"), "k").await.json()["state"], "finished");
}
