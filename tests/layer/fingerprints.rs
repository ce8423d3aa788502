//! What makes two requests the same. The recipe's own tests stand beside its code.

use crate::rig::*;

const REPLAYED: &str = "201 final replayed";
const REUSED: &str = "422 key-reused";

on_both_stores!(another_request_is_refused_in_every_state);

async fn another_request_is_refused_in_every_state(site: Site) {
    let app = site.app(Policy::resumable());
    let running = app.hold(post("running")).await;
    app.send(post("finished")).await.is("201 final");
    app.send(post("pending").answered(status(500))).await.is("500 pending");
    app.send(post("not-done").answered((Mark::NotDone, status(503)))).await.is("503 not-done");
    app.send(post("parked").answered((Mark::Unknown, status(502)))).await.is("502 unknown");
    for key in ["running", "finished", "pending", "not-done", "parked"] {
        app.send(post(key).body("other")).await.is(REUSED);
    }
    assert_eq!(app.runs(), 5);
    running.answer("paid").await.is("200 final");
    app.send(post("finished")).await.is(REPLAYED);
}

async fn compare(policy: Policy, pairs: Vec<(Call, Call, &str)>) {
    for (at, (first, second, gist)) in pairs.into_iter().enumerate() {
        let app = Site::memory().app(policy.clone());
        app.send(first).await.is("201 final");
        assert_eq!((at, &*app.send(second).await.gist(), app.runs()), (at, gist, 1));
    }
}

fn typed(content_type: &str, body: impl Into<Body>) -> Call {
    post("k").header("content-type", content_type).body(body)
}

fn json(body: &'static str) -> Call {
    post("k").json(body)
}

fn multipart(boundary: &str, value: &str) -> Call {
    let part = format!("Content-Disposition: form-data; name=\"a\"\r\n\r\n{value}");
    let body = format!("--{boundary}\r\n{part}\r\n--{boundary}--\r\n");
    typed(&format!("multipart/form-data; boundary={boundary}"), body)
}

#[tokio::test]
async fn spelling_does_not_count() {
    let pairs = [
        (json(r#"{"a":"é","b":[1]}"#), json("{ \"b\": [ 1 ],\r\n \"a\": \"\\u00e9\" }")),
        (
            typed("application/vnd.api+json", r#"{"a":1,"b":2}"#),
            typed("Application/VND.api+JSON", r#"{"b":2,"a":1}"#),
        ),
        (json("{}"), typed("application/json; charset=UTF-8", "{}")),
        (post("k").form("a=1&b=x+y"), post("k").form("b=x%20y&%61=1")),
        (post("k").to("/charges?a=1&b=~"), post("k").to("/charges?b=%7E&a=1")),
        (multipart("one", "5"), multipart("another", "5")),
        (
            post("k").header("authorization", "old"),
            post("k").header("authorization", "new").header("x-any", "1"),
        ),
    ];
    compare(Policy::plain(), pairs.map(|(first, second)| (first, second, REPLAYED)).into()).await;
}

#[tokio::test]
async fn meaning_counts_and_so_does_what_is_in_doubt() {
    let pairs = [
        (post("k"), post("k").method(Method::PATCH)),
        (post("k"), post("k").to("/refunds")),
        (post("k"), post("k").to("/charges?capture=false")),
        (json("{}"), typed("text/plain", "{}")),
        (json("[1,2]"), json("[2,1]")),
        (json("[9007199254740992]"), json("[9007199254740993]")),
        (json("[1.0]"), json("[1.00]")),
        (json(r#"{"a":1,"a":2}"#), json(r#"{"a":2}"#)),
        (json("{oops"), json("{ oops")),
        (post("k").form("a=1&a=2"), post("k").form("a=2&a=1")),
        (multipart("one", "5"), multipart("one", "6")),
    ];
    compare(Policy::plain(), pairs.map(|(first, second)| (first, second, REUSED)).into()).await;
}

#[tokio::test]
async fn a_route_can_list_headers() {
    let names = ["stripe-account", "api-version"].map(HeaderName::from_static);
    let with = |value| post("k").header("stripe-account", value);
    let pairs = vec![
        (with("a"), with("a"), REPLAYED),
        (with("a"), with("b"), REUSED),
        (with("a"), post("k"), REUSED),
    ];
    compare(Policy::plain().fingerprint_headers(names), pairs).await;
}

#[tokio::test]
async fn a_route_can_compare_exact_bytes() {
    let pairs = vec![
        (json("[1]"), json("[1]"), REPLAYED),
        (json("[1]"), json("[ 1 ]"), REUSED),
        (post("k").to("/?a=1&b=2"), post("k").to("/?b=2&a=1"), REUSED),
    ];
    compare(Policy::plain().fingerprint_exact_bytes(), pairs).await;
}

#[tokio::test]
async fn a_route_can_have_its_own_function() {
    let policy =
        Policy::plain().fingerprint_with(|_, body| body.split(|&byte| byte == b';').next().unwrap().to_vec());
    let with = |body: &'static str| post("k").body(body);
    let pairs =
        vec![(with("5;at=1"), with("5;at=2").to("/v2"), REPLAYED), (with("5;at=1"), with("6;at=1"), REUSED)];
    compare(policy, pairs).await;
}
