use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use onceward_harness::{Postgres, until};
use onceward_server::store::{ShardBy, ShardedStore};
use onceward_tests::backend::Backend;
use onceward_tests::on_every_store;
use sqlx::PgPool;

use crate::service::{Service, at};

/// The keys of all pages, and whether any page said that records are missing.
async fn parked(service: &Service) -> (BTreeSet<String>, bool) {
    let (mut keys, mut missing, mut after) = (BTreeSet::new(), false, Some(String::new()));
    while let Some(query) = after {
        let page = service.json(&format!("/api/records?state=parked{query}")).await;
        for record in page["records"].as_array().unwrap_or_else(|| panic!("{page}")) {
            assert!(keys.insert(record["key"].as_str().unwrap().to_owned()));
        }
        missing |= page["missing"][0].is_string();
        after = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    (keys, missing)
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_cover_every_shard_and_say_when_one_is_missing() {
    let mut doomed = Postgres::start();
    let databases = [doomed.database(), Postgres::shared().database()];
    let pools = databases.iter().map(|database| PgPool::connect_lazy(&database.url()).unwrap());
    let service = Service::on(ShardedStore::new(pools, ShardBy::Key).await.unwrap()).await;
    let keys: BTreeSet<_> = (0..120).map(|number| format!("k{number}")).collect();
    join_all(keys.iter().map(|key| service.call("/park", key))).await;
    // On a loaded machine a living shard may be missed too, and the console then says so.
    until("every record", async || parked(&service).await == (keys.clone(), false)).await;

    doomed.crash();
    let left: usize = databases[1].sql("select count(*) from onceward_records").parse().unwrap();
    until("the living shard's records", async || {
        let (keys, missing) = parked(&service).await;
        assert!(missing);
        keys.len() == left
    })
    .await;
    let page = service.get("reader", "").await.text().await.unwrap();
    assert!(page.contains("is not answering") && page.contains(&format!("{left} or more")), "{page}");
}

#[tokio::test]
async fn a_store_that_is_down_is_never_shown_as_empty() {
    let database = Postgres::shared().database();
    let pool = PgPool::connect(&database.url()).await.unwrap();
    let service = Service::on(onceward_server::PostgresStore::new(pool.clone()).await.unwrap()).await;
    let page = async || service.get("reader", "").await.text().await.unwrap();
    assert!(page().await.contains("Nothing needs a decision"));

    pool.close().await;
    let page = page().await;
    assert!(page.contains("is not answering") && page.contains("Store p99"));
    assert!(!page.contains("Nothing needs a decision") && !page.contains("No parked records"));
    assert_eq!(service.get("reader", &at("/api/record", "k")).await.status(), 503);
}

#[tokio::test]
async fn a_key_is_found_as_it_was_pasted_and_only_in_its_scope() {
    let service = Service::start().await;
    service.call("/park", "k-1").await;
    service.call("/park", "\" k-1\"").await;
    for (pasted, key) in [("k-1%0A", "k-1"), ("%22k-1%22", "k-1"), ("+k-1+", "k-1"), ("+k-1", " k-1")] {
        assert_eq!(service.record(pasted).await["key"], key);
    }
    for (path, status) in [
        ("/api/record?scope=+acct_1%09&key=k-1", 200),
        ("/api/record?scope=acct_2&key=k-1", 404),
        ("?scope=acct_1&key=K-1", 404),
        ("/api/record?scope=acct_1", 400),
        ("/api/records?state=finished", 422),
    ] {
        assert_eq!(service.get("reader", path).await.status(), status, "{path}");
    }
}

on_every_store!(a_malformed_cursor_is_no_failure_of_the_store);

async fn a_malformed_cursor_is_no_failure_of_the_store(backend: Backend) {
    let service = Service::on(backend.store.clone()).await;
    // The first is not base64, and no store makes the second.
    for query in ["/api/records?after=!", "/api/records?after=_w", "?after=_w"] {
        let response = service.get("reader", query).await;
        assert_eq!(response.status(), 400, "{query}");
        assert!(response.text().await.unwrap().contains("cursor is malformed"));
    }
    service.idempotency.drain().await;
    assert_eq!(service.alerts.load(SeqCst), 0);
}
