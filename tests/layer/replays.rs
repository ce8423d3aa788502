//! What a retry gets back.

use axum::response::Response;
use http::{HeaderMap, HeaderValue};

use crate::rig::*;

on_both_stores!(
    identical_requests_give_identical_bytes_and_one_side_effect,
    headers_and_trailers_come_back_except_those_of_one_exchange,
    a_secret_is_not_stored,
    a_response_without_a_body_is_replayed,
);

async fn identical_requests_give_identical_bytes_and_one_side_effect(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    let random = || std::iter::repeat_with(|| fastrand::u8(..)).take(100_000).collect::<Vec<_>>();
    let first = app.send(post("k").json("[5]").answered(random())).await.is("200 final");
    let writes = node.link.calls(Op::Write);
    let second = app.send(post("k").json("[5]").answered(random())).await.is("200 final replayed");
    assert!(first.body.len() == 100_000 && first.body == second.body);
    assert_eq!((app.runs(), node.link.calls(Op::Write)), (1, writes));
    assert_eq!(node.last_alerts().await, []);
}

fn fields(pairs: &[(&'static str, &[u8])]) -> HeaderMap {
    let field = |&(name, value): &(_, &[u8])| {
        (HeaderName::from_static(name), HeaderValue::from_bytes(value).unwrap())
    };
    pairs.iter().map(field).collect()
}

async fn headers_and_trailers_come_back_except_those_of_one_exchange(site: Site) {
    let kept: &[(_, &[u8])] = &[
        ("content-type", b"application/json"),
        ("link", b"</b>"),
        ("link", b"</a>"),
        ("x-latin1", b"caf\xE9"),
        ("x-empty", b""),
        ("x-payment-request-id", b"pr_1"),
    ];
    let passing: &[(_, &[u8])] = &[
        ("set-cookie", b"session=1"),
        ("date", b"Mon, 04 Jan 2027 10:00:00 GMT"),
        ("request-id", b"1"),
        ("x-request-id", b"1"),
        ("traceparent", b"1"),
        ("x-amzn-trace-id", b"1"),
        ("keep-alive", b"timeout=5"),
        ("connection", b"keep-alive, X-Hop"),
        ("x-hop", b"1"),
    ];
    let upstream: &[(_, &[u8])] = &[
        ("idempotency-key", b"theirs"),
        ("idempotency-outcome", b"not-done"),
        ("idempotency-outcome", b"pending"),
        ("idempotency-problem", b"in-progress"),
        ("idempotent-replayed", b"true"),
        ("x-should-retry", b"true"),
        ("stripe-should-retry", b"true"),
    ];
    let ours: &[(_, &[u8])] =
        &[("idempotency-key", b"k"), ("idempotency-outcome", b"final"), ("x-should-retry", b"false")];
    let all = fields(&[kept, passing, upstream].concat());
    let (writer, body) = feed();
    writer.data("paid");
    writer.trailers(all.clone());
    let mut response = Response::new(body);
    *response.headers_mut() = all;

    let app = site.app(Policy::plain());
    let first = app.send(post("k").answered(response)).await.is("200 final").says("paid");
    assert_eq!(first.headers, fields(&[kept, passing, ours].concat()));
    assert_eq!(first.trailers, Some(fields(&[kept, passing].concat())));
    let replay = app.send(post("k")).await.is("200 final replayed").says("paid");
    assert_eq!(replay.headers, fields(&[kept, ours, &[("idempotent-replayed", b"true")]].concat()));
    assert_eq!(replay.trailers, Some(fields(kept)));
}

async fn a_secret_is_not_stored(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    let secret = |code| (status(code), Mark::Secret, [("x-token", "sk_live")], "sk_live");
    app.send(post("k").answered(secret(201))).await.is("201 final").says("sk_live");
    let retry = app.send(post("k")).await.is("500 response-not-stored final");
    assert_eq!(retry.json()["original_status"], 201);

    app.send(post("failed").answered(secret(502))).await.is("502 unknown");
    app.send(post("failed")).await.is("500 response-not-stored unknown");
    app.send(post("both").answered((Mark::Final, secret(502)))).await.is("502 final");
    app.send(post("both")).await.is("500 response-not-stored final");

    let (writer, body) = feed();
    let streamed = app.open(post("streamed").answered((Mark::Secret, body))).await;
    writer.data("sk_live");
    drop(writer);
    Answer::read(streamed).await.says("sk_live");
    for key in ["k", "failed", "both", "streamed"] {
        let id = onceward_server::store::Namespace::new(&site.namespace).id("acct", &key.parse().unwrap());
        let record = site.store.read(&id).await.unwrap().unwrap();
        assert!(!format!("{record:?}").contains("sk_live"), "{record:?}");
    }
    assert_eq!(app.runs(), 4);
}

async fn a_response_without_a_body_is_replayed(site: Site) {
    let app = site.app(Policy::plain());
    app.send(post("k").answered(status(204))).await.is("204 final");
    app.send(post("k")).await.is("204 final replayed").says("");
}
