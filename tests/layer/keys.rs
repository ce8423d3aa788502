//! Where a key comes from, and which requests need one.

use crate::rig::*;

on_both_stores!(bare_and_quoted_are_one_key_and_case_counts, every_printable_character_survives_the_store);

async fn bare_and_quoted_are_one_key_and_case_counts(site: Site) {
    let app = site.app(Policy::plain());
    app.send(post(r#"a"b"#)).await.is("201 final");
    for spelling in [r#"a"b"#, r#""a\"b""#, r#""a\"b";attempt=2"#, " a\"b\t"] {
        let replay = app.send(post(spelling)).await.is("201 final replayed").says("charge 1");
        assert_eq!(replay.header("idempotency-key"), Some(r#"a"b"#));
    }
    app.send(post(r#"A"b"#)).await.is("201 final").says("charge 2");
}

async fn every_printable_character_survives_the_store(site: Site) {
    let (node, key) = (site.node(), ('!'..='~').chain(" x".chars()).cycle().take(255).collect::<String>());
    let app = node.app(Policy::plain());
    assert_eq!(app.send(post(&key)).await.is("201 final").header("idempotency-key"), Some(&*key));
    app.send(post(&key)).await.is("201 final replayed");
    app.send(post(&key[..254])).await.is("201 final");
    assert_eq!(node.find(&key).await.unwrap().key, key);
}

#[tokio::test]
async fn a_bad_key_is_refused_with_its_fault_even_where_none_is_needed() {
    let app = Site::memory().app(Policy::plain().key_optional());
    for (call, fault) in [
        (post(""), "empty or blank"),
        (post("  "), "empty or blank"),
        (post(r#""""#), "empty or blank"),
        (post("k".repeat(256)), "longer than 255"),
        (post("clé"), "not printable ASCII"),
        (post("a\tb"), "not printable ASCII"),
        (post(r#""open"#), "RFC 9651"),
        (post("k").header("idempotency-key", "k"), "more than one"),
        (post("").method(Method::PUT), "empty or blank"),
    ] {
        app.send(call).await.is("400 key-invalid").explains(fault);
    }
    assert_eq!(app.runs(), 0);
}

#[tokio::test]
async fn post_and_patch_need_a_key_put_and_delete_use_one_and_safe_methods_pass() {
    let app = Site::memory().app(Policy::plain());
    for method in [Method::POST, Method::PATCH] {
        app.send(keyless().method(method)).await.is("400 key-missing").explains("idempotency-key header");
    }
    assert_eq!(app.runs(), 0);
    for method in [Method::PUT, Method::DELETE] {
        app.send(keyless().method(method.clone()).anonymous()).await.is("201");
        let keyed = || post(method.as_str()).method(method.clone());
        app.send(keyed()).await.is("201 final");
        app.send(keyed()).await.is("201 final replayed");
    }
    for method in [Method::GET, Method::HEAD, Method::OPTIONS, Method::TRACE] {
        app.send(post("PUT").method(method.clone())).await.is("201");
        app.send(post("").method(method).anonymous()).await.is("201");
    }
    assert_eq!(app.runs(), 12);
}

#[tokio::test]
async fn a_key_can_be_optional_always_or_for_each_request() {
    let node = Site::memory().node();
    let always = node.app(Policy::plain().key_optional());
    always.send(keyless()).await.is("201").says("charge 1");
    always.send(keyless()).await.is("201").says("charge 2");
    assert_eq!(node.link.calls(Op::Claim), 0);
    always.send(post("k")).await.is("201 final");
    always.send(post("k")).await.is("201 final replayed");

    let by_version =
        node.app(Policy::plain().key_required_when(|request| request.headers.contains_key("v2")));
    by_version.send(keyless()).await.is("201");
    by_version.send(keyless().header("v2", "1")).await.is("400 key-missing");
}

#[tokio::test]
async fn without_a_key_a_resumable_route_parks_what_does_not_finish() {
    let node = Site::memory().node();
    let app = node.app(Policy::resumable().key_optional());
    assert_eq!(app.send(keyless()).await.is("201 final").header("idempotency-key"), None);
    app.send(keyless()).await.is("201 final").says("charge 2");
    app.send(keyless().answered(status(503))).await.is("503 unknown");
    let alert = node.alert(AlertKind::Parked(ParkCause::NoRetryPossible)).await;
    assert_eq!(node.state(&alert.key.unwrap()).await, Some(State::Parked));
    app.send(keyless().panicking()).await.is("500 outcome-unknown unknown");
}

/// The two requests hold the key `k 1`, each in its own spelling.
async fn reads(source: KeySource, first: Call, second: Call, missing: Vec<Call>, invalid: Vec<Call>) {
    let app = Site::memory().app(Policy::plain().key(source));
    assert_eq!(app.send(first).await.is("201 final").header("idempotency-key"), Some("k 1"));
    app.send(second.header("idempotency-key", "plays no part")).await.is("201 final replayed");
    for call in missing.into_iter().chain([post("k 1")]) {
        app.send(call).await.is("400 key-missing");
    }
    for call in invalid {
        app.send(call).await.is("400 key-invalid");
    }
    assert_eq!(app.runs(), 1);
}

#[tokio::test]
async fn a_key_can_come_from_another_header() {
    let with = |value: &str| keyless().header("paypal-request-id", value);
    let source = KeySource::header(HeaderName::from_static("paypal-request-id"));
    let invalid = vec![with(""), with("a").header("paypal-request-id", "b")];
    reads(source, with("k 1"), with(r#""k 1""#), vec![], invalid).await;
}

#[tokio::test]
async fn a_key_can_come_from_a_query_or_form_parameter() {
    let in_query: fn(&str) -> Call = |pairs| keyless().to(&format!("/charges?{pairs}"));
    let in_form: fn(&str) -> Call = |pairs| keyless().form(pairs.to_owned());
    for (source, with, elsewhere) in [
        (KeySource::query("ClientToken"), in_query, in_form),
        (KeySource::form("ClientToken"), in_form, in_query),
    ] {
        let missing =
            vec![with("clienttoken=k"), elsewhere("ClientToken=k"), keyless().body("ClientToken=k")];
        let invalid =
            ["ClientToken=", "ClientToken", "ClientToken=%FF", "ClientToken=a&ClientToken=a"].map(with);
        let (first, second) = (with("a=1&ClientToken=k+1"), with("Client%54oken=k%201&a=1"));
        reads(source, first, second, missing, invalid.into()).await;
    }
}

#[tokio::test]
async fn a_key_can_come_from_a_json_member() {
    let with = |body: &'static str| keyless().json(body);
    let missing = ["{}", r#"{"key": null}"#, r#"{"order": {"key": "k 1"}}"#].map(with);
    let invalid =
        [r#"{"key": 7}"#, r#"{"key": ""}"#, r#"{"key": "a", "key": "a"}"#, r#"["key"]"#, "{"].map(with);
    let (first, second) = (with(r#"{"key":"k 1","a":1}"#), with(r#"{ "a": 1, "\u006bey": "k\u00201" }"#));
    reads(KeySource::json_member("key"), first, second, missing.into(), invalid.into()).await;
}
