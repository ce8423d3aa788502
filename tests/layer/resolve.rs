//! Looking at records, and closing those whose outcome is unknown.

use onceward_server::{Note, Resolution, ResolveError};

use crate::rig::*;

on_both_stores!(
    a_record_resolved_as_done_is_replayed_as_final,
    a_record_resolved_as_not_done_runs_again,
    only_a_record_in_doubt_and_as_it_was_read_is_resolved,
    records_are_listed_in_pages_of_50,
);

fn done(body: &'static str) -> Resolution {
    let response =
        http::Response::builder().status(201).header("location", "/ch_9").header("content-length", 999);
    Resolution::Done(response.body(body.into()).unwrap())
}

/// Leaves the records `parked` and `unknown` in those states.
async fn in_doubt(site: &Site) -> (Node, App) {
    let node = site.node();
    let app = node.app(Policy::plain());
    app.send(post("parked").panicking()).await;
    app.send(post("unknown").answered(status(500))).await;
    (node, app)
}

async fn a_record_resolved_as_done_is_replayed_as_final(site: Site) {
    let (node, app) = in_doubt(&site).await;
    for key in ["parked", "unknown"] {
        let record = node.find(key).await.unwrap();
        assert_eq!((record.state.as_str(), record.request.as_deref()), (key, Some("POST /charges")));
        node.idempotency.resolve(&record, done("ch_9"), "on-call", "in the ledger").await.unwrap();
        let replay = app.send(post(key)).await.is("201 final replayed").says("ch_9");
        assert_eq!((replay.header("location"), replay.header("content-length")), (Some("/ch_9"), None));
        app.send(post(key).body("other")).await.is("422 key-reused");

        let resolved = node.find(key).await.unwrap();
        assert!(resolved.due.unwrap() >= record.read_at + 72 * HOUR);
        let Some(Note::Resolved { by, reason, .. }) = resolved.notes.last() else { panic!("{resolved:?}") };
        assert_eq!([by, reason], ["on-call", "in the ledger"]);
    }
    assert_eq!(app.runs(), 2);
}

async fn a_record_resolved_as_not_done_runs_again(site: Site) {
    let (node, app) = in_doubt(&site).await;
    for key in ["parked", "unknown"] {
        let record = node.find(key).await.unwrap();
        node.idempotency.resolve(&record, Resolution::NotDone, "on-call", "not in the ledger").await.unwrap();
        app.send(post(key)).await.is("201 final");
        app.send(post(key)).await.is("201 final replayed");
    }
    assert_eq!(app.runs(), 4);
}

async fn only_a_record_in_doubt_and_as_it_was_read_is_resolved(site: Site) {
    let (node, app) = in_doubt(&site).await;
    let resolve =
        async |record, resolution, by| node.idempotency.resolve(record, resolution, by, "seen").await;
    let _held = app.hold(post("running")).await;
    let (running, parked) = (node.find("running").await.unwrap(), node.find("parked").await.unwrap());
    let refused = resolve(&running, Resolution::NotDone, "a").await;
    assert!(matches!(refused, Err(ResolveError::NotInDoubt(State::Running))));
    assert!(matches!(resolve(&parked, done("x"), " ").await, Err(ResolveError::Invalid(_))));
    let no_such_step = Resolution::step_done("charged", 1).unwrap();
    assert!(matches!(resolve(&parked, no_such_step, "a").await, Err(ResolveError::Invalid(_))));

    resolve(&parked, done("first"), "a").await.unwrap();
    assert!(matches!(resolve(&parked, Resolution::NotDone, "b").await, Err(ResolveError::Changed)));
    app.send(post("parked")).await.is("201 final replayed").says("first");
    assert!(node.idempotency.lookup("another", "parked").await.unwrap().is_none());
}

async fn records_are_listed_in_pages_of_50(site: Site) {
    let node = site.node();
    let (app, keys) = (node.app(Policy::plain()), (100..220).map(|key| key.to_string()).collect::<Vec<_>>());
    futures_util::future::join_all(keys.iter().map(|key| app.send(post(key).answered(status(500))))).await;
    let (mut listed, mut after) = (Vec::new(), None);
    loop {
        let page = node.idempotency.list(State::Unknown, after.as_deref()).await.unwrap();
        assert!(page.records.len() <= 50 && page.errors.is_empty());
        listed.extend(page.records.into_iter().map(|record| record.key));
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    listed.sort();
    assert_eq!(listed, keys);
    node.idempotency.list(State::Finished, None).await.unwrap_err();
    node.idempotency.list(State::Unknown, Some("not a cursor")).await.unwrap_err();
}
