use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use serde_json::json;

use crate::service::Service;

#[tokio::test]
async fn done_gives_retries_the_response_and_records_who_and_why() {
    let service = Service::start().await;
    for path in ["/park", "/fail"] {
        service.call(path, path).await;
        let done =
            json!({ "verdict": "done", "status": 201, "headers": { "Location": "/ch_9" }, "body": "é" });
        assert_eq!(service.resolve(path, done).await.status(), 204);

        let retry = service.call(path, path).await;
        assert_eq!(retry.status(), 201);
        assert_eq!(
            [&retry.headers()["location"], &retry.headers()["idempotency-outcome"]],
            ["/ch_9", "final"]
        );
        assert_eq!(retry.text().await.unwrap(), "é");
        let record = service.record(path).await;
        let note = record["notes"].as_array().unwrap().last().unwrap();
        assert_eq!(
            [&note["verdict"], &note["by"], &note["reason"]],
            ["done", "resolver", "the provider says so"]
        );
    }
    assert_eq!(service.charges.load(SeqCst), 1);
}

#[tokio::test]
async fn a_step_is_made_again_only_if_it_was_not_done() {
    let step_done = json!({ "verdict": "step-done", "step": "charge", "output": "ch_first" });
    for (verdict, answer, charges) in
        [(step_done, "ch_first", 1), (json!({ "verdict": "not-done" }), "ch_again", 2)]
    {
        let service = Service::start().await;
        service.call("/steps", "k").await;
        assert_eq!(service.resolve("k", verdict).await.status(), 204);
        assert_eq!(service.call("/steps", "k").await.json::<String>().await.unwrap(), answer);
        assert_eq!(service.charges.load(SeqCst), charges);
    }
}

#[tokio::test]
async fn a_decision_about_an_earlier_parking_is_refused() {
    let service = Service::start().await;
    service.call("/park", "k").await;
    let stale = service.resolution("resolver", "k", json!({ "verdict": "not-done" })).await;
    service.resolve("k", json!({ "verdict": "not-done" })).await;
    service.call("/park", "k").await;

    assert_eq!(stale.send().await.unwrap().status(), 409);
    assert_eq!(service.record("k").await["state"], "parked");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_operators_one_wins() {
    let service = Service::start().await;
    service.call("/park", "k").await;
    let done = |number: usize| json!({ "verdict": "done", "status": 200, "body": number.to_string() });
    let requests = join_all((0..8).map(|number| service.resolution("resolver", "k", done(number)))).await;
    let statuses =
        join_all(requests.into_iter().map(async |request| request.send().await.unwrap().status())).await;

    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 7);
    let winner = statuses.iter().position(|status| *status == 204).unwrap();
    assert_eq!(service.call("/park", "k").await.text().await.unwrap(), winner.to_string());
}

#[tokio::test]
async fn a_faulty_decision_names_its_fault_and_changes_nothing() {
    let service = Service::start().await;
    service.call("/steps", "k").await;
    let json = json!({ "content-type": "Application/Problem+JSON; charset=utf-8" });
    for (fields, fault) in [
        (json!({ "verdict": "not-done", "reason": " \n" }), "a reason"),
        (json!({ "verdict": "maybe" }), "unknown variant"),
        (json!({ "verdict": "done", "body": "" }), "`status`"),
        (json!({ "verdict": "done", "status": 102, "body": "" }), "200 to 599"),
        (json!({ "verdict": "done", "status": 204, "body": "x" }), "cannot have a body"),
        (json!({ "verdict": "done", "status": 200, "headers": json, "body": "{id: 1}" }), "not JSON"),
        (json!({ "verdict": "done", "status": 200, "headers": { "a": "b\r\nc: d" }, "body": "" }), "header"),
        (json!({ "verdict": "step-done", "step": "charge" }), "`output`"),
        (json!({ "verdict": "step-done", "step": "card", "output": 1 }), "no such step"),
    ] {
        let response = service.resolve("k", fields).await;
        assert!(response.status().is_client_error());
        let message = response.text().await.unwrap();
        assert!(message.contains(fault), "{message}");
    }
    assert_eq!(service.record("k").await["state"], "parked");
}
