use onceward_server::{Keyring, Policy, State};
use onceward_tests::backend::{Backend, holds};
use onceward_tests::on_every_store;

use crate::shop::{Shop, answer, request, request_by, send};

on_every_store!(a_scope_is_erased_and_its_keys_never_run_again one_key_is_erased_alone);

async fn a_scope_is_erased_and_its_keys_never_run_again(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder);
    let (plain, resumable) = (shop.app(Policy::plain()), shop.app(Policy::resumable()));
    let many = (0..1100).map(|number| send(&plain, request("/pay", &format!("many-{number}"), "personal")));
    futures_util::future::join_all(many).await;
    send(&resumable, request("/steps", "steps", "personal")).await;
    send(&plain, request("/pay?status=500", "unknown", "personal")).await;
    send(&plain, request("/pay?status=0", "parked", "x")).await;
    send(&resumable, request("/steps?lose=1", "pending", "unfinished")).await;
    send(&plain, request_by("acct_2", "/pay", "steps", "theirs")).await;

    let erasure = shop.idempotency.erase_scope("acct_1").await.unwrap();
    assert_eq!(erasure.erased, 1102);
    assert_eq!(erasure.unfinished, [("parked".into(), State::Parked), ("pending".into(), State::Pending)]);
    assert!(!holds(&backend.fields(&shop.namespace).await, "personal"));

    let runs = shop.runs().len();
    for (key, body, status, outcome) in [
        ("many-7", "personal", 201, "final"),
        ("steps", "any", 200, "final"),
        ("unknown", "x", 500, "unknown"),
    ] {
        let retry = send(&resumable, request("/pay", key, body)).await;
        assert_eq!(retry.headers()["idempotency-problem"], "response-not-stored");
        assert_eq!(retry.headers()["idempotency-outcome"], outcome);
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(retry.body()).unwrap()["original_status"],
            status
        );
    }
    assert_eq!(shop.runs().len(), runs);
    assert_eq!(send(&plain, request_by("acct_2", "/pay", "steps", "theirs")).await.body(), "paid theirs");

    assert_eq!(
        send(&resumable, request("/steps?lose=1", "pending", "unfinished")).await.body(),
        "paid unfinished"
    );
    assert_eq!(shop.idempotency.erase_scope("acct_1").await.unwrap().erased, 1103);
    assert!(!holds(&backend.fields(&shop.namespace).await, "unfinished"));
}

async fn one_key_is_erased_alone(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder);
    let app = shop.app(Policy::plain());
    send(&app, request("/pay", "k", "x")).await;
    assert_eq!(shop.idempotency.erase_key("acct_1", "k").await.unwrap().erased, 1);
    assert!(!holds(&backend.fields(&shop.namespace).await, "acct_1"));
    let record = shop.idempotency.lookup("acct_1", "k").await.unwrap().unwrap();
    assert!(record.erased && record.response.is_none() && record.scope == "acct_1");

    send(&app, request("/pay", "k2", "x")).await;
    assert_eq!(shop.idempotency.erase_key("acct_1", "k").await.unwrap().erased, 1);
    assert_eq!(shop.idempotency.erase_key("acct_1", "never sent").await.unwrap().erased, 0);
    assert_eq!(answer(&app, request("/pay", "k2", "x")).await, "201 replayed");
}

#[tokio::test]
async fn a_record_that_cannot_be_opened_is_an_error_and_stops_no_other() {
    let backend = Backend::memory();
    let shop = Shop::new(&backend, |builder| builder);
    let sealing = shop.node(&backend, |builder| builder.seal(Keyring::new(1, [1; 32])));
    send(&sealing.app(Policy::plain()), request("/pay", "sealed", "x")).await;
    send(&shop.app(Policy::plain()), request("/pay", "plain", "personal")).await;

    assert!(shop.idempotency.erase_scope("acct_1").await.is_err());
    assert!(!holds(&backend.fields(&shop.namespace).await, "personal"));
    assert_eq!(sealing.idempotency.erase_scope("acct_1").await.unwrap().erased, 2);
}
