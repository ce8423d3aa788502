//! The client against the real layer.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};
use onceward_client::{Client, MemoryJournal};
use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::seed;
use onceward_server::{Idempotency, Mark, MemoryStore, Scope};

use crate::support::*;

type Ledger = Arc<Mutex<Vec<String>>>;

/// Serves a handler that notes each body, and answers as the body asks.
async fn bank() -> (SocketAddr, Ledger) {
    let ledger = Ledger::default();
    let noted = ledger.clone();
    let handler = async move |body: String| -> Response {
        noted.lock().unwrap().push(body.clone());
        tokio::task::yield_now().await;
        match &*body {
            "not done" => (StatusCode::SERVICE_UNAVAILABLE, Mark::NotDone, "").into_response(),
            "final" => (StatusCode::BAD_GATEWAY, Mark::Final, "").into_response(),
            "unmarked" => StatusCode::BAD_GATEWAY.into_response(),
            "parked" => (Mark::Unknown, "").into_response(),
            "secret" => (StatusCode::CREATED, Mark::Secret, "").into_response(),
            "forbidden" => StatusCode::FORBIDDEN.into_response(),
            _ => (StatusCode::CREATED, body).into_response(),
        }
    };
    let layer = Idempotency::new(MemoryStore::new(), Scope::global()).layer();
    (serve(Router::new().route("/charges", post(handler)).layer(layer)).await, ledger)
}

fn client_of(proxy: &Proxy) -> Client {
    hasty(proxy.url(""), MemoryJournal::new()).build().unwrap()
}

#[tokio::test]
async fn what_the_layer_declares_is_what_the_client_reports() {
    for (body, undisturbed, after_a_lost_reply, runs) in [
        ("ok", "201", "201", 1),
        ("not done", "not done", "unknown", 3),
        ("final", "502", "502", 1),
        ("unmarked", "unknown", "unknown", 1),
        ("parked", "unknown", "unknown", 1),
        ("secret", "201", "201", 1),
        ("forbidden", "403", "403", 1),
    ] {
        for (fault, expected) in [(None, undisturbed), (Some(Fault::DropReply), after_a_lost_reply)] {
            let (address, ledger) = bank().await;
            let proxy = Proxy::start(address, 0).unwrap();
            fault.into_iter().for_each(|fault| proxy.inject(fault));
            let result = client_of(&proxy).post("/charges").body(body).send().await;
            assert_eq!(
                (&*outcome(&result), ledger.lock().unwrap().len()),
                (expected, runs),
                "{body} {fault:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_key_is_replayed_or_refused_for_another_request() {
    let (address, ledger) = bank().await;
    let proxy = Proxy::start(address, 0).unwrap();
    let send = |body| client_of(&proxy).post("/charges").key(" a \"quoted\" key").body(body).send();
    assert!(!send("one").await.unwrap().is_replayed());
    assert!(send("one").await.unwrap().is_replayed());
    assert_eq!(outcome(&send("two").await), "key reused");
    assert_eq!(*ledger.lock().unwrap(), ["one"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_faulty_network_doubles_and_loses_nothing() {
    let ((address, ledger), file) = (bank().await, File::new());
    let proxy = Proxy::start(address, seed()).unwrap();
    let late = Fault::Late(std::time::Duration::from_millis(30));
    let faults =
        [Fault::CutRequest, Fault::HangUp, Fault::DropReply, Fault::CutReply, Fault::Duplicate, late];
    proxy.set_faults(&faults.map(|fault| (fault, 0.1)));
    let client = hasty(proxy.url(""), file.open().await).build().unwrap();
    let invoices = Vec::from_iter((100..300).map(|it: u32| it.to_string()));
    let pay_all = async || {
        let calls = invoices
            .iter()
            .map(async |it| (it, client.post("/charges").operation(it).body(it.clone()).send().await));
        stream::iter(calls).buffer_unordered(32).collect::<Vec<_>>().await
    };
    assert!(
        pay_all().await.iter().any(|(_, result)| outcome(result) == "unknown"),
        "the faults were too mild"
    );
    proxy.set_faults(&[]);
    proxy.drained().await;
    onceward_harness::until("every result", async || pay_all().await.iter().all(|it| it.1.is_ok())).await;
    assert!(pay_all().await.iter().all(|(invoice, result)| result.as_ref().unwrap().text() == **invoice));
    assert!(pending(&client).await.is_empty());
    ledger.lock().unwrap().sort();
    assert_eq!(*ledger.lock().unwrap(), invoices);
}
