//! What goes on the wire.

use std::collections::HashSet;
use std::io;

use futures_util::stream;
use onceward_client::multipart::Form;
use onceward_client::{MemoryJournal, Method, RequestBuilder};
use reqwest::Body;

use crate::support::*;

#[tokio::test]
async fn every_kind_of_body_is_frozen_once() {
    type Fill = fn(RequestBuilder) -> RequestBuilder;
    let bodies: [(Fill, &str); 5] = [
        (|it| it.json(&[1, 2]), "[1,2]"),
        (|it| it.form(&[("note", "a b")]), "note=a+b"),
        (|it| it.body(&b"bytes"[..]), "bytes"),
        (|it| it.multipart(Form::new().text("note", "hello")), "name=\"note\"\r\n\r\nhello\r\n"),
        (|it| it.body(Body::wrap_stream(stream::iter(["one ", "two"].map(io::Result::Ok)))), "one two"),
    ];
    for (fill, expected) in bodies {
        let (api, journal) = (Api::start([lost(), lost(), lost(), created()]).await, MemoryJournal::new());
        let request = api.client_on(journal.clone()).post("/charges").query(&[("q", "1")]);
        unknown(fill(request.header("x-note", "a").header("x-note", "b")).send().await);
        resume_one(&api.client_on(journal)).await.unwrap();
        api.saw_one_operation(4);
        let (first, mut last) = (api.seen().remove(0), api.seen().remove(3));
        last.headers.remove("idempotency-age").unwrap();
        assert_eq!(first.headers, last.headers);
        assert!(first.body.contains(expected), "{}", first.body);
    }
}

#[tokio::test]
async fn every_write_has_a_ulid_of_its_own() {
    let api = Api::start([created()]).await;
    let client = api.client();
    for method in [Method::POST, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
        client.request(method, "/charges").send().await.unwrap();
    }
    let mut keys: Vec<ulid::Ulid> = api.seen().iter().map(|it| it.key().parse().unwrap()).collect();
    keys.sort_by_key(|key| key.random());
    assert!(keys.windows(2).all(|pair| pair[1].random() - pair[0].random() > 1000), "guessable: {keys:?}");
    assert_eq!(keys.len(), 5);
}

#[tokio::test]
async fn a_callers_own_key_is_used_however_it_is_given() {
    let api = Api::start([created()]).await;
    let client = api.client();
    charge(&client).key("mine").send().await.unwrap();
    charge(&client).header("Idempotency-Key", "mine").send().await.unwrap();
    charge(&client).header("idempotency-key", "\"mine\"").key("mine").send().await.unwrap();
    let two = charge(&client).header("idempotency-key", "other").key("mine").send().await;
    assert!(outcome(&two).contains("more than one key"));
    api.saw_one_operation(3);
    assert_eq!(api.seen()[0].key(), "mine");
}

#[tokio::test]
async fn paths_go_under_the_base_url_however_they_are_spelled() {
    let api = Api::start([created()]).await;
    for base in ["/v1", "/v1/"] {
        let client = hasty(api.url() + base, MemoryJournal::new()).build().unwrap();
        for path in ["charges", "/charges", &format!("{}/v1/charges", api.url())] {
            client.post(path).send().await.unwrap();
        }
    }
    let lines: HashSet<_> = api.seen().into_iter().map(|it| it.line).collect();
    assert_eq!(lines, HashSet::from(["POST /v1/charges".to_owned()]));
}

#[tokio::test]
async fn the_users_proxy_is_used() {
    let (proxy, api) = (Api::start([created()]).await, Api::start([lost()]).await);
    let through = reqwest::Proxy::http(proxy.url()).unwrap();
    let client = api.builder().http(|http| http.proxy(through)).build().unwrap();
    charge(&client).send().await.unwrap();
    assert_eq!(proxy.seen()[0].line, format!("POST {}/charges", api.url()));
}
