//! A service that calls another protected service through the SDK.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::middleware::map_request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use onceward_client::{Client, IntoOutcome, MemoryJournal};
use onceward_examples::identity;
use onceward_examples::proxy::{Fault, Proxy};
use onceward_server::test_kit::crash_at_each_step;
use onceward_server::{Mark, Operation, Policy, StepState};

use crate::support::{Node, send};

/// A bank with a plain route, behind a proxy. Its answers take the number of the run.
async fn bank(answer: fn(usize) -> Response) -> (Proxy, Arc<AtomicUsize>) {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let routes =
        Node::in_memory().route_with(Policy::plain(), async move || answer(counted.fetch_add(1, SeqCst)));
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let proxy = Proxy::start(listener.local_addr().unwrap(), 0).unwrap();
    tokio::spawn(axum::serve(listener, routes.layer(map_request(identity::authenticate))).into_future());
    (proxy, runs)
}

/// Each attempt has a new journal, as after a restart, so only the derived key ties them together.
fn shop(node: &Node, bank: &Proxy) -> Router {
    let url = bank.url("");
    node.route(async move |op: Operation| {
        let client =
            Client::builder(url, MemoryJournal::new()).bearer_auth("shop").attempts(1).build().unwrap();
        let charge = op.foreign("charged").deduplicated(async |call| {
            let sent = client.post("/").key(call.key()).send().await;
            sent.into_outcome().map(|response| response.text().into_owned())
        });
        charge.await
    })
}

#[tokio::test]
async fn a_reply_lost_between_the_two_is_recovered_without_a_second_charge() {
    let (node, (bank, runs)) = (Node::in_memory(), bank(|run| format!("ch_{run}").into_response()).await);
    let shop = shop(&node, &bank);
    bank.inject(Fault::DropReply);
    assert_eq!(send(&shop, "k").await.gist(), "503 attempt-failed pending");
    assert_eq!(node.record("k").await.steps[0].state, StepState::Unknown);
    assert_eq!((send(&shop, "k").await.text(), runs.load(SeqCst)), ("ch_0", 1));

    runs.store(0, SeqCst);
    crash_at_each_step(async |key| send(&shop, key).await, async |_| runs.swap(0, SeqCst)).await.unwrap();
}

#[tokio::test]
async fn the_second_hops_not_done_is_tried_again_and_its_unknown_is_never_run_again() {
    let answer = |run| match run {
        0 => (StatusCode::SERVICE_UNAVAILABLE, Mark::NotDone, "").into_response(),
        _ => StatusCode::BAD_GATEWAY.into_response(),
    };
    let (node, (bank, runs)) = (Node::in_memory(), bank(answer).await);
    let shop = shop(&node, &bank);
    for state in [StepState::NotDone, StepState::Unknown, StepState::Unknown] {
        assert_eq!(send(&shop, "k").await.gist(), "503 attempt-failed pending");
        assert_eq!(node.record("k").await.steps[0].state, state);
    }
    assert_eq!(runs.load(SeqCst), 2);
}
