//! What a handler's answer, or the lack of one, does to its record.

use axum::Extension;
use axum::response::IntoResponse;

use crate::rig::*;

on_both_stores!(
    a_plain_route_replays_every_unmarked_response,
    a_resumable_route_runs_again_after_408_429_or_5xx,
    only_a_declaration_releases_a_key,
    a_mark_outweighs_the_status_and_the_list,
    a_plain_handler_that_gives_no_answer_is_parked,
    a_resumable_handler_that_gives_no_answer_is_pending,
    after_an_attempt_in_doubt_no_refusal_closes_the_record,
    a_deploy_does_not_change_a_records_policy,
    a_webhook_is_its_event_id_and_only_its_success_is_replayed,
);

async fn a_plain_route_replays_every_unmarked_response(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    for code in [200, 303, 400, 401, 402, 403, 404, 408, 409, 422, 429, 500, 502, 503, 599] {
        let (key, is_unknown) = (code.to_string(), code == 408 || code >= 500);
        let gist = format!("{code} {}", if is_unknown { "unknown" } else { "final" });
        app.send(post(&key).answered((status(code), "first"))).await.is(&gist);
        app.send(post(&key)).await.is(&format!("{gist} replayed")).says("first");
        if is_unknown {
            assert_eq!(node.alert(AlertKind::UnknownOutcome).await.key, Some(key));
        }
    }
    assert_eq!(node.last_alerts().await, []);
}

async fn a_resumable_route_runs_again_after_408_429_or_5xx(site: Site) {
    let node = site.node();
    let app = node.app(Policy::resumable());
    for code in [408, 429, 500, 503] {
        app.send(post("k").answered((status(code), "failed")))
            .await
            .is(&format!("{code} pending"))
            .says("failed");
    }
    app.send(post("k").answered(status(402))).await.is("402 final");
    app.send(post("k")).await.is("402 final replayed");
    assert_eq!((app.runs(), node.last_alerts().await), (5, vec![]));
}

async fn only_a_declaration_releases_a_key(site: Site) {
    for (key, policy) in [("plain", Policy::plain()), ("resumable", Policy::resumable())] {
        let app = site.app(policy.not_done([status(429)]));
        app.send(post(key).answered(status(429))).await.is("429 not-done");
        app.send(post(key).answered(Mark::NotDone.on(status(500).into_response()))).await.is("500 not-done");
        app.send(post(key)).await.is("201 final").says("charge 3");
        app.send(post(key)).await.is("201 final replayed").says("charge 3");
    }
}

async fn a_mark_outweighs_the_status_and_the_list(site: Site) {
    for (route, policy) in [("plain", Policy::plain()), ("resumable", Policy::resumable())] {
        let node = site.node();
        let (app, doubted) = (node.app(policy.not_done([status(503)])), format!("{route} in doubt"));
        app.send(post(route).answered((Mark::Final, status(503)))).await.is("503 final");
        app.send(post(route)).await.is("503 final replayed");
        app.send(post(&doubted).answered((Mark::Unknown, status(503)))).await.is("503 unknown");
        app.send(post(&doubted)).await.is("500 outcome-unknown unknown");
        assert_eq!((app.runs(), node.last_alerts().await), (2, vec![AlertKind::Parked(ParkCause::Declared)]));
    }
}

async fn a_plain_handler_that_gives_no_answer_is_parked(site: Site) {
    let node = site.node();
    let app = node.app(Policy::plain());
    for (key, call, cause) in [
        ("panic", post("panic").panicking(), ParkCause::Panic),
        ("error", post("error").answered(Extension(ServiceError)), ParkCause::HandlerFailed),
    ] {
        app.send(call).await.is("500 outcome-unknown unknown");
        assert_eq!(node.state(key).await, Some(State::Parked));
        app.send(post(key)).await.is("500 outcome-unknown unknown");
        assert_eq!(node.alert(AlertKind::Parked(cause)).await.key.as_deref(), Some(key));
    }
    assert_eq!((app.runs(), node.last_alerts().await), (2, vec![]));
}

async fn a_resumable_handler_that_gives_no_answer_is_pending(site: Site) {
    let app = site.app(Policy::resumable());
    app.send(post("k").panicking()).await.is("503 attempt-failed pending");
    app.send(post("k").answered(Extension(ServiceError))).await.is("503 attempt-failed pending");
    app.send(post("k")).await.is("201 final").says("charge 3");
}

async fn after_an_attempt_in_doubt_no_refusal_closes_the_record(site: Site) {
    let app = site.app(Policy::resumable());
    app.send(post("k").answered(status(500))).await.is("500 pending");
    app.send(post("k").answered((Mark::NotDone, status(503)))).await.is("503 pending");
    app.send(post("k").answered(status(403))).await.is("403 pending");
    app.send(post("k")).await.is("201 final");
    app.send(post("first").answered(status(403))).await.is("403 final");
}

async fn a_deploy_does_not_change_a_records_policy(site: Site) {
    let old = site.stalled_node();
    let _died = old.app(Policy::plain()).hold(post("was plain")).await;
    old.overdue("was plain").await;
    site.app(Policy::resumable()).send(post("was plain")).await.is("500 outcome-unknown unknown");

    site.app(Policy::resumable()).send(post("was resumable").answered(status(500))).await.is("500 pending");
    let new = site.app(Policy::plain().retention(SECOND));
    new.send(post("was resumable").answered(status(500))).await.is("500 pending");
    new.send(post("was resumable")).await.is("201 final");
    let record = old.find("was resumable").await.unwrap();
    assert!(record.due.unwrap() >= record.started + 72 * HOUR);
}

async fn a_webhook_is_its_event_id_and_only_its_success_is_replayed(site: Site) {
    let app = site.app(Policy::webhook());
    let delivery = |attempt: u8| keyless().header("webhook-id", "evt_1").json(format!("[{attempt}]"));
    app.send(delivery(1).answered(status(400))).await.is("400 pending");
    app.send(delivery(2)).await.is("201 final");
    app.send(delivery(3)).await.is("201 final replayed");
}
