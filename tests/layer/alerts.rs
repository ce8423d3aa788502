//! The hook for alerts.

use std::sync::mpsc;

use futures_util::FutureExt;
use metrics_exporter_prometheus::PrometheusBuilder;
use onceward_server::store::{Namespace, Update};
use tower::ServiceExt;

use crate::rig::*;

#[tokio::test]
async fn an_alert_names_its_record_and_its_cause() {
    let site = Site::memory();
    let node = site.node();
    node.app(Policy::plain()).send(post("k").answered(axum::Extension(ServiceError))).await;
    let alert = node.alert(AlertKind::Parked(ParkCause::HandlerFailed)).await;
    assert_eq!(
        (alert.namespace, alert.scope.unwrap(), alert.key.unwrap()),
        (site.namespace, "acct".into(), "k".into())
    );
    assert_eq!(alert.detail, "the ledger's socket closed");
}

#[tokio::test]
async fn a_hook_that_blocks_delays_no_request_and_a_drain_waits_for_it() {
    let ((unblock, blocked), (tell, heard)) = (mpsc::channel::<()>(), mpsc::channel());
    let node = Site::memory().node_with(|it| {
        it.on_alert(move |alert| {
            _ = blocked.recv();
            tell.send(alert.key.unwrap()).unwrap();
        })
    });
    let (app, keys) = (node.app(Policy::plain()), ["a", "b", "c"]);
    for key in keys {
        app.send(post(key).answered(status(500))).await.is("500 unknown");
    }
    assert!(node.idempotency.drain().now_or_never().is_none());
    drop(unblock);
    node.idempotency.drain().await;
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), keys);
}

#[tokio::test]
async fn a_hook_that_panics_gets_the_next_alert_and_may_spawn() {
    let (tell, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let node = Site::memory().node_with(|it| {
        it.on_alert(move |alert| {
            let (tell, key) = (tell.clone(), alert.key.unwrap());
            assert_ne!(key, "a", "the test asked for a panic");
            tokio::spawn(async move { tell.send(key) });
        })
    });
    let app = node.app(Policy::plain());
    for key in ["a", "b"] {
        app.send(post(key).answered(status(500))).await.is("500 unknown");
    }
    assert_eq!(onceward_harness::until_some("the alert", async || heard.try_recv().ok()).await, "b");
}

#[tokio::test(start_paused = true)]
async fn an_outage_raises_one_alert_in_ten_seconds() {
    let node = Site::memory().node();
    let app = node.app(Policy::plain());
    node.link.fail(Op::Claim, Fault::Refuse);
    for _ in 0..25 {
        app.send(post("k")).await.is("503 store-unavailable");
        tokio::time::sleep(SECOND).await;
    }
    assert_eq!(node.last_alerts().await, [AlertKind::StoreUnavailable; 3]);
}

#[tokio::test]
async fn a_parked_record_whose_alert_was_lost_is_announced_again_and_again_by_another_node() {
    let site = Site::memory();
    let (dead, patient) = (site.node_with(|it| it.on_alert(drop)), site.node());
    let survivor = site.node_with(|it| it.reminder_interval(Duration::from_millis(10)));
    let app = dead.app(Policy::plain());
    app.send(post("stored").answered(status(502))).await.is("502 unknown");
    app.send(post("k").answered((Mark::Unknown, status(502)))).await.is("502 unknown");
    for _ in 0..3 {
        let alert = survivor.alert(AlertKind::StillParked).await;
        assert_eq!((alert.scope.unwrap(), alert.key.unwrap()), ("acct".into(), "k".into()));
    }
    assert_eq!(patient.last_alerts().await, []);
}

/// Leaves a record that no node can read.
async fn damage(site: &Site, key: &str) {
    let id = Namespace::new(&site.namespace).id("acct", &key.parse().unwrap());
    let guard = site.store.read(&id).await.unwrap().unwrap().unchanged();
    let update = Update { head: Some(b"\xFF\xFF"[..].into()), ..Update::new(id, guard) };
    assert!(site.store.update(update).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_overdue_record_that_cannot_be_read_is_announced_once_an_hour() {
    let site = Site::memory();
    let (node, keys) = (site.node(), ["a", "b"]);
    for key in keys {
        node.app(Policy::resumable().retry_window(SECOND)).send(post(key).answered(status(500))).await;
        damage(&site, key).await;
    }
    tokio::time::sleep(HOUR * 3 / 2).await;
    assert_eq!(node.last_alerts().await, [AlertKind::RecordUnreadable; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_unreadable_records_are_announced_and_no_more() {
    let site = Site::memory();
    let node = site.node();
    let app = node.app(Policy::plain());
    for key in (0..1010).map(|n| n.to_string()) {
        app.send(post(&key)).await.is("201 final");
        damage(&site, &key).await;
        app.send(post(&key)).await.is("503 store-unavailable");
    }
    assert_eq!(node.last_alerts().await.len(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_misconfigured_route_is_announced_once_and_counted_every_time() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _local = metrics::set_default_local_recorder(&recorder);
    let node = Site::memory().node();
    let route = axum::Router::new().route("/charges", axum::routing::post("paid"));
    let twice = route.layer(node.idempotency.layer()).layer(node.idempotency.layer());
    for key in 0..50 {
        let response = twice.clone().oneshot(post(key.to_string()).0).await.unwrap();
        Answer::read(response).await.is("500 misconfigured");
    }
    assert_eq!(node.last_alerts().await, [AlertKind::Misconfigured]);
    let page = recorder.handle().render();
    let count = page.lines().find(|line| line.contains(r#"kind="misconfigured""#));
    assert!(count.unwrap().ends_with(" 50"), "{page}");
}
