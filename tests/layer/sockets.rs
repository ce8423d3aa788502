//! What shows only on a real connection, or when a real process dies.

use std::net::SocketAddr;

use axum::{Extension, Router, routing};
use onceward_harness::{Process, example, until_some};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::wire::{client, send};
use crate::rig::*;

async fn serve(node: &Node, handler: routing::MethodRouter) -> SocketAddr {
    let router = Router::new().route("/", handler).layer(node.idempotency.layer());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router.layer(Extension(Account("acct".into())))).into_future());
    address
}

/// Sends a POST with the key `k`. `rest` holds further headers, the blank line and the body.
async fn begin(address: SocketAddr, rest: &str) -> TcpStream {
    begin_in("1.1", address, rest).await
}

async fn begin_in(version: &str, address: SocketAddr, rest: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    let head = format!("POST / HTTP/{version}\r\nhost: test\r\nconnection: close\r\nidempotency-key: k\r\n");
    socket.write_all(format!("{head}{rest}").as_bytes()).await.unwrap();
    socket
}

async fn reply(mut socket: TcpStream) -> String {
    let mut reply = String::new();
    tokio::time::timeout(120 * SECOND, socket.read_to_string(&mut reply)).await.unwrap().unwrap();
    reply
}

#[tokio::test]
async fn an_upstreams_chunked_response_is_passed_on_and_replayed() {
    let relay = async || {
        let (writer, body) = feed();
        writer.data("paid");
        ([("transfer-encoding", "chunked")], body)
    };
    let address = serve(&Site::memory().node(), routing::post(relay)).await;
    for gist in ["200 final", "200 final replayed"] {
        send(client().post(format!("http://{address}")).header("idempotency-key", "k"))
            .await
            .is(gist)
            .says("paid");
    }
}

#[tokio::test]
async fn trailers_reach_an_http_1_caller_both_times() {
    let handler = async || {
        let (writer, body) = feed();
        writer.data("paid");
        writer.trailers([(HeaderName::from_static("x-sum"), 3.into())].into_iter().collect());
        ([("trailer", "x-sum")], body)
    };
    let address = serve(&Site::memory().node(), routing::post(handler)).await;
    for replayed in [false, true] {
        let reply = reply(begin(address, "te: trailers\r\n\r\n").await).await;
        assert!(reply.ends_with("paid\r\n0\r\nx-sum: 3\r\n\r\n"), "{reply}");
        assert_eq!(reply.contains("idempotent-replayed"), replayed);
    }
}

#[tokio::test]
async fn an_http_1_0_caller_gets_no_head_until_a_stream_has_ended() {
    for (breaks, status, holds) in [(false, 200, "content-length: 400"), (true, 500, "outcome-unknown")] {
        let handler = async move || {
            let (writer, body) = feed();
            (0..100).for_each(|_| writer.data("paid"));
            // On this runtime's one thread, the layer finds the body pending first.
            tokio::spawn(async move { breaks.then(|| writer.fail()) });
            body
        };
        let address = serve(&Site::memory().node(), routing::post(handler)).await;
        let reply = reply(begin_in("1.0", address, "\r\n").await).await;
        assert!(reply.starts_with(&format!("HTTP/1.0 {status}")) && reply.contains(holds), "{reply}");
    }
}

#[tokio::test]
async fn a_broken_or_oversized_upload_is_answered_without_a_claim() {
    let node = Site::memory().node();
    let address = serve(&node, routing::post("paid")).await;
    for (rest, code) in [
        ("transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\nnot a chunk\r\n", "body-unreadable"),
        ("content-length: 8388609\r\nexpect: 100-continue\r\n\r\n", "body-too-large"),
    ] {
        let reply = reply(begin(address, rest).await).await;
        assert!(
            reply.starts_with("HTTP/1.1 4") && reply.contains(&format!("idempotency-problem: {code}")),
            "{reply}"
        );
    }
    assert_eq!(node.link.calls(Op::Claim), 0);
}

#[tokio::test]
async fn a_closed_connection_does_not_cancel_its_handler() {
    let (node, (open, mut gate)) = (Site::memory().node(), tokio::sync::watch::channel(false));
    let address = serve(&node, routing::post(async move || _ = gate.wait_for(|open| *open).await)).await;
    let mut socket = begin(address, "\r\n").await;
    node.reaches("k", State::Running).await;
    socket.shutdown().await.unwrap();
    assert_eq!(reply(socket).await, "", "the server drops the connection");
    open.send_replace(true);
    node.reaches("k", State::Finished).await;
}

#[tokio::test]
async fn after_a_kill_a_plain_route_parks_and_a_resumable_one_runs_again() {
    let url = onceward_harness::Postgres::shared().database().url();
    let mut server = Process::serve(example("testbed").args(["--store", &url, "--lease-ms", "100"])).await;
    let (base, client) = (server.url(""), client());
    let pay = |path: &str| {
        client.post(format!("{base}{path}?gate=1")).header("idempotency-key", path).bearer_auth("a")
    };
    let runs = async || send(client.get(format!("{base}/count"))).await.body;
    for path in ["/pay", "/again/pay"] {
        tokio::spawn(pay(path).send());
    }
    until("both handlers to run", async || runs().await == "2").await;
    server.restart().await;

    let client = self::client();
    send(client.put(server.url("/gate/1"))).await.is("200");
    for (path, gist) in [("/pay", "500 outcome-unknown unknown"), ("/again/pay", "201 final")] {
        let settled = async || Some(Answer::read(http::Response::from(pay(path).send().await.ok()?)).await);
        let settled = async || settled().await.filter(|answer| answer.status != 409);
        until_some("the lease to lapse", settled).await.is(gist);
    }
    send(client.get(server.url("/count"))).await.says("1");
}

#[tokio::test]
async fn the_log_names_layer_order_when_the_scope_is_missing() {
    let server = Process::serve(example("testbed").args(["--store", "memory"]).env_remove("RUST_LOG")).await;
    send(client().post(server.url("/pay")).header("idempotency-key", "k")).await.is("500 scope-missing");
    assert!(server.log().contains("layer order"), "{}", server.log());
}
