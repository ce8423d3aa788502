//! Responses that flow to the caller while they are recorded.

use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;

use crate::rig::*;

on_both_stores!(
    a_stream_flows_before_it_ends_and_is_replayed_whole,
    a_stream_is_recorded_after_its_caller_has_left,
    a_stream_that_breaks_does_not_end_well_and_is_not_replayed,
    a_stream_whose_attempt_was_fenced_out_does_not_end_well,
);

async fn next(response: &mut Response) -> bytes::Bytes {
    response.body_mut().frame().await.unwrap().unwrap().into_data().unwrap()
}

async fn a_stream_flows_before_it_ends_and_is_replayed_whole(site: Site) {
    let (app, (writer, body)) = (site.app(Policy::plain()), feed());
    let mut response = app.open(post("k").answered(body)).await;
    for line in ["one ", "two"] {
        writer.data(line);
        assert_eq!(next(&mut response).await, line);
        app.send(post("k")).await.is("409 in-progress");
    }
    let trailers = http::HeaderMap::from_iter([(HeaderName::from_static("x-sum"), 3.into())]);
    writer.trailers(trailers.clone());
    assert_eq!(Answer::read(response).await.is("200 final").trailers.as_ref(), Some(&trailers));
    assert_eq!(app.send(post("k")).await.is("200 final replayed").says("one two").trailers, Some(trailers));
}

async fn a_stream_is_recorded_after_its_caller_has_left(site: Site) {
    let (node, (writer, body)) = (site.node(), feed());
    let app = node.app(Policy::plain());
    writer.data("one ");
    drop(app.open(post("k").answered(body)).await);
    writer.data("two");
    drop(writer);
    node.reaches("k", State::Finished).await;
    app.send(post("k")).await.is("200 final replayed").says("one two");
}

async fn a_stream_that_breaks_does_not_end_well_and_is_not_replayed(site: Site) {
    let node = site.node();
    for (key, policy, retry) in [
        ("plain", Policy::plain(), "500 outcome-unknown unknown"),
        ("resumable", Policy::resumable(), "201 final"),
    ] {
        let (app, (writer, body)) = (node.app(policy), feed());
        let response = app.open(post(key).answered(body)).await;
        writer.data("half");
        writer.fail();
        response.into_body().collect().await.unwrap_err();
        app.send(post(key)).await.is(retry);
    }
    assert_eq!(node.last_alerts().await, [AlertKind::Parked(ParkCause::HandlerFailed)]);
}

async fn a_stream_whose_attempt_was_fenced_out_does_not_end_well(site: Site) {
    let (slow, (writer, body)) = (site.stalled_node(), feed());
    let response = slow.app(Policy::resumable()).open(post("k").answered(body)).await;
    slow.overdue("k").await;
    site.app(Policy::resumable()).send(post("k")).await.is("201 final");
    writer.data("another result");
    drop(writer);
    response.into_body().collect().await.unwrap_err();
}

#[tokio::test]
async fn a_stream_that_misses_its_stated_length_is_not_stored() {
    let app = Site::memory().app(Policy::plain());
    for data in ["abc", "abcde"] {
        let (writer, body) = feed();
        let response = app.open(post(data).answered(([("content-length", "4")], body))).await;
        writer.data(data);
        drop(writer);
        response.into_body().collect().await.unwrap_err();
        app.send(post(data)).await.is("500 outcome-unknown unknown");
    }
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_stream_waits_for_the_store() {
    for stated in [None, Some([("content-length", "4")])] {
        let (node, (writer, body)) = (Site::memory().node(), feed());
        node.link.fail(Op::Write, Fault::Hang);
        let mut response = node.app(Policy::plain()).open(post("k").answered((stated, body))).await;
        writer.data("paid");
        drop(writer);
        let (early, late) = if stated.is_some() { ("pai", "d") } else { ("paid", "") };
        assert_eq!(next(&mut response).await, early);
        assert!(waits(4 * SECOND, response.body_mut().frame()).await);
        node.link.heal();
        Answer::read(response).await.says(late);
        assert_eq!(node.state("k").await, Some(State::Finished));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_body_to_hold_back_the_head_waits_for_the_store() {
    let heads: [fn(Body) -> Response; 2] = [
        |body| (status(204), body).into_response(),
        |body| ([("content-length", "0")], body).into_response(),
    ];
    for head in heads {
        let (node, (writer, body)) = (Site::memory().node(), feed());
        let app = node.app(Policy::plain());
        let mut response = std::pin::pin!(app.open(post("k").answered(head(body))));
        assert!(waits(SECOND, &mut response).await);
        drop(writer);
        response.await;
        assert_eq!(node.state("k").await, Some(State::Finished));
    }
}

#[tokio::test(start_paused = true)]
async fn the_run_limit_covers_the_stream() {
    let (node, (_writer, body)) = (Site::memory().node_with(|it| it.run_limit(60 * SECOND)), feed());
    let response = node.app(Policy::plain()).open(post("k").answered(body)).await;
    response.into_body().collect().await.unwrap_err();
    assert_eq!(node.last_alerts().await, [AlertKind::Parked(ParkCause::RunLimit)]);
}
