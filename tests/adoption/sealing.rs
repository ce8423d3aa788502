use std::time::Duration;

use bytes::Bytes;
use onceward_examples::identity::Account;
use onceward_harness::until;
use onceward_server::store::{Claim, Namespace, Token};
use onceward_server::{AlertKind, Builder, Key, Keyring, Policy, Resolution, State};
use onceward_tests::backend::{Backend, holds};
use onceward_tests::on_every_store;

use crate::shop::{Shop, answer, request, send};

on_every_store! {
    a_retry_spans_a_rotation
    a_missing_or_wrong_key_alerts_and_runs_nothing
    a_record_from_before_sealing_goes_on
    the_completer_and_operators_read_sealed_records
    a_request_that_is_not_kept_is_left_to_its_caller
}

fn old_key(builder: Builder) -> Builder {
    builder.seal(Keyring::new(1, [1; 32]))
}

fn both_keys(builder: Builder) -> Builder {
    builder.seal(Keyring::new(2, [2; 32]).also_open(1, [1; 32]).unwrap())
}

/// Loses a call on the first node, and finishes on the second.
async fn resumes_on(
    backend: &Backend,
    first: fn(Builder) -> Builder,
    second: fn(Builder) -> Builder,
) -> Shop {
    let first = Shop::new(backend, first);
    let pay = |body| request("/steps?lose=1", "k", body);
    assert_eq!(answer(&first.app(Policy::resumable()), pay("card")).await, "503 attempt-failed");

    let second = first.node(backend, second);
    let app = second.app(Policy::resumable());
    assert_eq!(answer(&app, pay("other")).await, "422 key-reused");
    assert_eq!(send(&app, pay("card")).await.body(), "paid card");
    assert_eq!(answer(&app, pay("card")).await, "200 replayed");
    assert!(matches!(&second.runs()[..], [lost, resent] if lost == resent));
    second
}

async fn a_retry_spans_a_rotation(backend: Backend) {
    let shop = resumes_on(&backend, old_key, both_keys).await;
    let stored = backend.fields(&shop.namespace).await;
    for plain in ["card", "acct_1", "charged", &shop.runs()[0]] {
        assert!(!holds(&stored, plain), "{plain}");
    }

    // Even a store that has lost the claim derives the same key under the new one.
    let forgetful = shop.node(&Backend::memory(), both_keys);
    send(&forgetful.app(Policy::resumable()), request("/steps?lose=1", "k", "card")).await;
    assert_eq!(shop.runs()[2], shop.runs()[0]);
}

async fn a_record_from_before_sealing_goes_on(backend: Backend) {
    let shop = resumes_on(&backend, |builder| builder, old_key).await;
    assert!(!holds(&backend.fields(&shop.namespace).await, "paid card"));
}

async fn a_missing_or_wrong_key_alerts_and_runs_nothing(backend: Backend) {
    let shop = Shop::new(&backend, old_key);
    let requests = || [request("/pay", "finished", "x"), request("/steps?lose=1", "pending", "x")];
    for request in requests() {
        send(&shop.app(Policy::resumable()), request).await;
    }
    let keyrings = [
        (None, "this node was given no keys"),
        (Some(Keyring::new(2, [2; 32])), "key 1, which is not in the keyring"),
        (Some(Keyring::new(1, [9; 32])), "the key is wrong"),
    ];
    for (keys, cause) in keyrings {
        let node = shop.node(&backend, |builder| keys.into_iter().fold(builder, Builder::seal));
        for request in requests() {
            assert_eq!(answer(&node.app(Policy::resumable()), request).await, "503 store-unavailable");
        }
        let alerts = node.alerts().await;
        assert_eq!(alerts.len(), 2);
        assert!(
            alerts.iter().all(|it| it.kind == AlertKind::RecordUnreadable && it.detail.contains(cause)),
            "{alerts:?}"
        );
    }
    assert_eq!(shop.runs().len(), 2);
    assert_eq!(
        answer(&shop.app(Policy::resumable()), request("/pay", "finished", "x")).await,
        "201 replayed"
    );
}

fn complete(shop: &Shop, policy: Policy) {
    let router = shop.bare().layer(shop.idempotency.layer_with(policy).unwrap());
    let completer = shop.idempotency.completer(router, async |scope| Some(Account(scope)));
    completer.every(Duration::from_millis(10)).idle(Duration::from_millis(1)).spawn().unwrap();
}

async fn finished(shop: &Shop, key: &str) -> bool {
    shop.idempotency.lookup("acct_1", key).await.unwrap().unwrap().state == State::Finished
}

async fn the_completer_and_operators_read_sealed_records(backend: Backend) {
    let shop = Shop::new(&backend, old_key);
    send(&shop.app(Policy::resumable()), request("/steps?lose=1", "abandoned", "card")).await;
    send(&shop.app(Policy::plain()), request("/pay?status=0", "parked", "card")).await;

    let node = shop.node(&backend, both_keys);
    complete(&node, Policy::resumable());
    until("the completer to finish it", async || finished(&node, "abandoned").await).await;
    let record = node.idempotency.lookup("acct_1", "parked").await.unwrap().unwrap();
    let done = Resolution::Done(http::Response::new("card ok".into()));
    node.idempotency.resolve(&record, done, "on-call", "the card was charged").await.unwrap();
    assert_eq!(
        send(&node.app(Policy::plain()), request("/pay?status=0", "parked", "card")).await.body(),
        "card ok"
    );
    assert!(!holds(&backend.fields(&shop.namespace).await, "card"));
}

async fn a_request_that_is_not_kept_is_left_to_its_caller(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder);
    let (app, pay) = (shop.app(Policy::resumable().keep_no_request()), || {
        request("/pay?status=503&cvc=q737", "k", "b737")
    });
    assert_eq!(answer(&app, pay()).await, "503 ran");
    let stored = backend.fields(&shop.namespace).await;
    assert!(holds(&stored, "POST /pay") && !holds(&stored, "q737") && !holds(&stored, "b737"));

    // The completer has been past it once it has finished a record that came later.
    send(&shop.app(Policy::resumable()), request("/steps?lose=1", "kept", "x")).await;
    complete(&shop, Policy::resumable());
    until("the completer to finish the other", async || finished(&shop, "kept").await).await;
    assert_eq!(shop.runs().len(), 3);
    assert_eq!(answer(&app, pay()).await, "503 ran");
}

#[tokio::test]
async fn a_sealed_value_opens_only_in_its_own_record() {
    let backend = Backend::memory();
    let shop = Shop::new(&backend, old_key);
    send(&shop.app(Policy::plain()), request("/pay", "own", "x")).await;
    let id = |key| Namespace::new(&shop.namespace).id("acct_1", &Key::new(key).unwrap());
    let head = backend.store.read(&id("own")).await.unwrap().unwrap().head;
    let copy = Claim {
        id: id("copy"),
        token: Token(1),
        lease: Duration::from_secs(60),
        head,
        request: Bytes::new(),
    };
    backend.store.claim(copy).await.unwrap();
    assert_eq!(
        answer(&shop.app(Policy::plain()), request("/pay", "copy", "x")).await,
        "503 store-unavailable"
    );
}

#[tokio::test]
async fn a_fingerprint_cannot_be_matched_against_a_guess() {
    let head = async |set: fn(Builder) -> Builder| {
        let backend = Backend::memory();
        let shop = Shop::new(&backend, set);
        send(&shop.app(Policy::plain()), request("/pay?status=0", "k", "4242")).await;
        backend.fields(&shop.namespace).await
    };
    let guess = head(|builder| builder).await;
    let fingerprint = &guess[2..34];
    assert!(holds(&head(|builder| builder).await, fingerprint));
    assert!(!holds(&head(old_key).await, fingerprint));
}
