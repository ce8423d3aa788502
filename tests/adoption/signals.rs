use std::time::Duration;

use onceward_harness::until;
use onceward_server::{Policy, Resolution};
use onceward_tests::backend::Backend;
use onceward_tests::on_every_store;

use crate::shop::{Shop, request, request_by, send};
use crate::telemetry;

on_every_store!(each_request_is_counted_once gauges_follow_the_records);

async fn each_request_is_counted_once(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder);
    assert_eq!(
        shop.metric("onceward_alerts_total", "parked"),
        0.0,
        "a rule needs the series before its first event"
    );
    let (plain, resumable) = (shop.app(Policy::plain().key_optional()), shop.app(Policy::resumable()));
    for (app, path, key, body) in [
        (&plain, "/pay", "key-a", "x"),
        (&plain, "/pay", "key-a", "x"),
        (&plain, "/pay", "key-a", "x"),
        (&plain, "/pay", "key-a", "y"),
        (&plain, "/pay", "", "x"),
        (&plain, "/pay?status=0", "key-b", "x"),
        (&plain, "/pay?status=0", "key-b", "x"),
        (&resumable, "/steps?lose=1", "key-c", "x"),
        (&resumable, "/steps?lose=1", "key-c", "x"),
        (&resumable, "/steps", "", "x"),
    ] {
        send(app, request_by("acct_label", path, key, body)).await;
    }
    let results = ["fresh", "replayed", "reused", "unkeyed", "parked", "resumed", "refused", "unavailable"];
    assert_eq!(
        results.map(|result| shop.metric("onceward_requests_total", result)),
        [3., 2., 1., 1., 1., 1., 1., 0.]
    );
    assert_eq!(shop.metric("onceward_takeovers_total", "retry"), 1.0);
    assert_eq!(shop.metric("onceward_alerts_total", "parked"), 1.0);
    assert_eq!(shop.metric("onceward_problems_total", "outcome-unknown"), 2.0);
    assert_eq!(shop.metric("onceward_store_seconds_count", "claim"), 8.0);
    assert!(["key-a", "acct_label", "/pay"].iter().all(|text| !telemetry::scrape().contains(text)));
}

async fn gauges_follow_the_records(backend: Backend) {
    let shop = Shop::new(&backend, |builder| builder.reaper_interval(Duration::from_millis(20)));
    send(&shop.app(Policy::plain()), request("/pay?status=0", "parked", "x")).await;
    send(&shop.app(Policy::resumable()), request("/steps?lose=1", "pending", "x")).await;
    let parked =
        || (shop.metric("onceward_records", "parked"), shop.metric("onceward_oldest_parked_seconds", None));
    until("the parked record to age", async || matches!(parked(), (1.0, 0.1..))).await;
    until("the backlog", async || shop.metric("onceward_completer_backlog", None) == 1.0).await;

    let record = shop.idempotency.lookup("acct_1", "parked").await.unwrap().unwrap();
    shop.idempotency.resolve(&record, Resolution::NotDone, "on-call", "no charge is listed").await.unwrap();
    until("the gauges to fall", async || parked() == (0.0, 0.0)).await;
}
