//! Leases, and the fence around an owner that was only slow.

use axum::response::IntoResponse;
use onceward_server::Resolution;
use sqlx::postgres::PgPoolOptions;

use crate::rig::*;

on_both_stores!(
    a_lease_is_renewed_while_the_handler_runs,
    a_lapsed_plain_lease_parks_and_its_owner_can_still_settle,
    a_lapsed_resumable_lease_is_taken_over_and_its_owner_is_fenced_out,
    a_slow_owner_does_not_overwrite_a_resolution,
    the_run_limit_cancels_a_handler_that_hangs,
);

/// Waits until the record holds a live lease, some leases after its first one ended.
async fn renewed(node: &Node, key: &str) {
    until("the lease to be renewed", async || {
        let record = node.find(key).await.unwrap();
        record.read_at > record.started + 3 * SHORT_LEASE && record.due.unwrap() > record.read_at
    })
    .await;
}

async fn a_lease_is_renewed_while_the_handler_runs(site: Site) {
    let node = site.node_with(|it| it.lease(SHORT_LEASE).without_reaper());
    node.link.fail(Op::Renewal, Fault::Refuse);
    let held = node.app(Policy::plain()).hold(post("k")).await;
    until("a renewal to fail", async || node.link.calls(Op::Renewal) > 0).await;
    node.link.heal();
    renewed(&node, "k").await;
    held.answer("paid").await.is("200 final");
}

#[tokio::test]
async fn handlers_that_take_every_pooled_connection_stop_no_claim_renewal_or_result() {
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy(&Site::database().url()).unwrap();
    let node = Site::pooled(pool.clone()).await.node_with(|it| it.lease(SHORT_LEASE).without_reaper());
    let (app, _only_connection) = (node.app(Policy::plain()), pool.acquire().await.unwrap());
    let held = app.hold(post("k")).await;
    renewed(&node, "k").await;
    held.answer("paid").await.is("200 final");
    app.send(post("k")).await.is("200 final replayed");
}

#[tokio::test(start_paused = true)]
async fn by_default_a_lease_is_30_seconds_and_the_run_limit_10_minutes() {
    let site = Site::memory();
    let (node, dead) = (site.node(), site.node_with(|it| it.without_reaper()));
    dead.link.fail(Op::Renewal, Fault::Refuse);
    let app = node.app(Policy::plain());
    let _abandoned = dead.app(Policy::plain()).hold(post("abandoned")).await;
    let mut hung = app.spawn(post("hung").handled(std::future::pending()));
    assert!(waits(29 * SECOND, &mut hung).await);
    app.send(post("abandoned")).await.is("409 in-progress");
    assert!(waits(2 * SECOND, &mut hung).await);
    app.send(post("abandoned")).await.is("500 outcome-unknown unknown");
    assert!(waits(568 * SECOND, &mut hung).await);
    app.send(post("hung")).await.is("409 in-progress");
    tokio::time::timeout(2 * SECOND, hung).await.unwrap().unwrap().is("500 outcome-unknown unknown");

    let renewals = node.link.calls(Op::Renewal);
    tokio::time::sleep(60 * SECOND).await;
    assert_eq!(node.link.calls(Op::Renewal), renewals, "renewals end with the attempt");
}

async fn a_lapsed_plain_lease_parks_and_its_owner_can_still_settle(site: Site) {
    let (slow, other) = (site.stalled_node(), site.node());
    let (held, app) = (slow.app(Policy::plain()).hold(post("k")).await, other.app(Policy::plain()));
    slow.overdue("k").await;
    for _ in 0..2 {
        app.send(post("k")).await.is("500 outcome-unknown unknown");
    }
    held.answer("paid").await.is("200 final");
    app.send(post("k")).await.is("200 final replayed").says("paid");
    assert_eq!((app.runs(), other.last_alerts().await), (0, vec![AlertKind::Parked(ParkCause::LeaseLapsed)]));
}

async fn a_lapsed_resumable_lease_is_taken_over_and_its_owner_is_fenced_out(site: Site) {
    let (slow, app) = (site.stalled_node(), site.app(Policy::resumable()));
    let late_endings = [
        ("result", Some("stale".into_response())),
        ("failure", Some(status(500).into_response())),
        ("release", Some((Mark::NotDone, status(503)).into_response())),
        ("doubt", Some((Mark::Unknown, status(502)).into_response())),
        ("panic", None),
    ];
    for (key, ending) in late_endings {
        let first = slow.app(Policy::resumable()).hold(post(key)).await;
        slow.overdue(key).await;
        let second = app.hold(post(key)).await;
        match ending {
            Some(response) => first.answer(response).await.is("409 in-progress"),
            None => first.panic().await.is("409 in-progress"),
        };
        app.send(post(key)).await.is("409 in-progress");
        second.answer("paid").await.is("200 final");
        app.send(post(key)).await.is("200 final replayed").says("paid");
    }
}

async fn a_slow_owner_does_not_overwrite_a_resolution(site: Site) {
    let slow = site.stalled_node();
    let app = slow.app(Policy::plain());
    let held = app.hold(post("k")).await;
    slow.overdue("k").await;
    app.send(post("k")).await.is("500 outcome-unknown unknown");
    let (record, done) = (slow.find("k").await.unwrap(), http::Response::new("by hand".into()));
    slow.idempotency.resolve(&record, Resolution::Done(done), "on-call", "in the ledger").await.unwrap();
    held.answer("paid").await.is("200 final");
    slow.alert(AlertKind::LateResult).await;
    app.send(post("k")).await.is("200 final replayed").says("by hand");
}

async fn the_run_limit_cancels_a_handler_that_hangs(site: Site) {
    let node = site.node_with(|it| it.run_limit(Duration::from_millis(20)));
    for (key, policy, gist) in [
        ("plain", Policy::plain(), "500 outcome-unknown unknown"),
        ("resumable", Policy::resumable(), "503 attempt-failed pending"),
    ] {
        let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
        let hangs = async move {
            let _alive = alive;
            std::future::pending().await
        };
        node.app(policy).send(post(key).handled(hangs)).await.is(gist);
        dropped.await.unwrap_err();
    }
    assert_eq!(node.last_alerts().await, [AlertKind::Parked(ParkCause::RunLimit)]);
}
