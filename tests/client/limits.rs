//! Bad settings and bad requests are refused by name, and nothing is sent.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use onceward_client::{
    BuildError, Cause, Client, ClientBuilder, Error, JournalError, MemoryJournal, Profile,
};
use reqwest::Body;

use crate::support::*;

#[tokio::test]
async fn a_bad_setting_is_named_when_the_client_is_built() {
    let at = |url: &str| Client::builder(url, MemoryJournal::new());
    let (new, second) = (|| at("http://127.0.0.1"), Duration::from_secs(1));
    let settings: [(&str, ClientBuilder); _] = [
        ("base_url", at("api.example.com")),
        ("base_url", at("ftp://127.0.0.1")),
        ("base_url", at("http://user:password@127.0.0.1")),
        ("base_url", at("http://127.0.0.1/?token=1")),
        ("base_url", at(&format!("http://127.0.0.1/{}", "a".repeat(1024)))),
        ("account", new().account(" ")),
        ("account", new().account("a".repeat(256))),
        ("attempts", new().attempts(0)),
        ("attempt_timeout", new().attempt_timeout(Duration::ZERO)),
        ("deadline", new().deadline(Duration::ZERO)),
        ("backoff", new().backoff(2 * second, second)),
        ("retry_budget", new().retry_budget(u32::MAX, 0.2)),
        ("retry_budget", new().retry_budget(10, f32::NAN)),
        ("retry_horizon", new().retry_horizon(Duration::from_hours(72))),
        ("retry_horizon", new().retry_horizon(second).profile(Profile::no_deduplication())),
        ("max_request_bytes", new().max_request_bytes(0)),
        ("max_response_bytes", new().max_response_bytes((512 << 20) + 1)),
        ("default_header", new().default_header("Idempotency-Key", "the same for all")),
        ("default_header", new().bearer_auth("a\r\nb")),
        ("profile", new().profile(Profile::header("no spaces", second))),
        ("profile", new().profile(Profile::default().max_key_len(25))),
        ("profile", new().profile(Profile::default().window(Duration::ZERO))),
    ];
    for (name, builder) in settings {
        assert_matches!(builder.build(), Err(BuildError::Setting { setting, .. }) if setting == name);
    }
}

#[tokio::test]
async fn the_longest_durations_mean_no_limit() {
    let (api, never) = (Api::start([lost(), created()]).await, Duration::MAX);
    let client =
        api.builder().deadline(never).attempt_timeout(never).profile(Profile::default().window(never));
    charge(&client.build().unwrap()).timeout(never).send().await.unwrap();
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause() {
    let (api, elsewhere) = (Api::start([created()]).await, Api::start([created()]).await);
    let client = api.client();
    let broken = stream::iter([Ok("half"), Err(io::Error::other("the disk failed"))]);
    let stalled = Body::wrap_stream(stream::pending::<io::Result<Bytes>>());
    for (request, cause) in [
        (charge(&client).body(vec![0; (8 << 20) + 1]), "`max_request_bytes`, which is 8388608"),
        (charge(&client).body(Body::wrap_stream(broken)), "the disk failed"),
        (charge(&client).body(stalled).timeout(Duration::from_millis(1)), "did not end"),
        (charge(&client).timeout(Duration::ZERO), "timeout is zero"),
        (charge(&client).operation("n".repeat(256)), "longer than 255 bytes"),
        (charge(&client).operation(""), "blank"),
        (charge(&client).operation("a\0b"), "control character"),
        (charge(&client).key("k".repeat(256)), "longer than 255 characters"),
        (charge(&client).key("clé"), "not printable ASCII"),
        (charge(&client).header("x-note", "a\nb"), "header value"),
        (client.post("a".repeat(60_000)), "longer than 60,000 bytes"),
        (client.post(elsewhere.url()), "serves only"),
        (client.get("/charges").operation("invoice"), "is a read"),
    ] {
        let result = request.send().await;
        assert!(outcome(&result).contains(cause), "{} lacks {cause}", outcome(&result));
        assert_matches!(result, Err(Error::InvalidRequest(_)));
    }
    assert!(api.seen().is_empty() && elsewhere.seen().is_empty() && pending(&client).await.is_empty());
}

#[test]
fn endless_bodies_are_cut_off_in_bounded_memory() {
    let endless = || stream::repeat_with(|| io::Result::Ok(Bytes::from(vec![0; 1 << 16])));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let app = axum::Router::new().fallback(async move || axum::body::Body::from_stream(endless()));
    let client =
        hasty(format!("http://{}", runtime.block_on(serve(app))), MemoryJournal::new()).build().unwrap();
    for (request, cause, limit) in [
        (charge(&client).body(Body::wrap_stream(endless())), "`max_request_bytes`", 8 << 20),
        (client.get("/"), "`max_response_bytes`", 32 << 20),
    ] {
        let mut refusal = String::new();
        let memory = allocation_counter::measure(|| refusal = outcome(&runtime.block_on(request.send())));
        assert!(refusal.ends_with(&format!("{cause}, which is {limit}")), "{refusal}");
        assert!(memory.bytes_max < 3 * limit, "{} bytes", memory.bytes_max);
    }
}

#[tokio::test]
async fn a_request_at_every_limit_goes_through() {
    let api = Api::start([created()]).await;
    let request = charge(&api.client()).body("b".repeat(8 << 20)).key("k".repeat(255));
    request.operation("n".repeat(255)).send().await.unwrap();
    assert_eq!(api.seen()[0].body.len(), 8 << 20);
}

#[tokio::test]
async fn a_response_above_the_limit_is_unknown_until_a_client_can_read_it() {
    let (api, journal) = (Api::start([created()]).await, MemoryJournal::new());
    let client = |bytes| api.builder_on(journal.clone()).max_response_bytes(bytes).build().unwrap();
    let failure = unknown(charge(&client(RECEIPT.len() - 1)).send().await);
    assert_matches!(failure.cause(), Cause::ResponseTooLarge(_));
    resume_one(&client(RECEIPT.len())).await.unwrap();
    api.saw_one_operation(2);
}

#[tokio::test]
async fn a_deep_body_is_compared_without_overflowing_the_stack() {
    let api = Api::start([created()]).await;
    let client = api.client();
    let deep = |core: u8| format!("{}{core}{}", "[".repeat(20_000), "]".repeat(20_000));
    let send = |core| charge(&client).body(deep(core)).operation("invoice").send();
    send(1).await.unwrap();
    assert!(send(1).await.unwrap().is_from_journal());
    assert_matches!(send(2).await, Err(Error::NameReused(_)));
}

#[tokio::test]
async fn json_past_a_depth_of_32_is_compared_as_bytes() {
    for (depth, is_same) in [(32, true), (33, false)] {
        let api = Api::start([created()]).await;
        let client = api.client();
        let deep = |core| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
        let send = |core| charge(&client).body(deep(core)).operation("invoice").send();
        send("1").await.unwrap();
        match send(" 1 ").await {
            Ok(kept) => assert!(is_same && kept.is_from_journal()),
            Err(error) => assert!(!is_same && matches!(error, Error::NameReused(_)), "{error}"),
        }
    }
}

#[tokio::test]
#[ignore = "fills 256 MiB"]
async fn the_memory_journal_holds_256_mib() {
    let api = Api::start([reply(201, "", &"r".repeat(8 << 20))]).await;
    let client = api.client_on(MemoryJournal::new());
    for name in 0..32 {
        pay(&client, &name.to_string()).await.unwrap();
    }
    assert_matches!(pay(&client, "more").await, Err(Error::Journal(JournalError::Full(_))));
}
