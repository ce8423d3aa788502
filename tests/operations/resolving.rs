use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use http::Method;
use serde_json::json;

use crate::service::{SCOPE, Service, at};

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

#[tokio::test]
async fn an_output_that_does_not_fit_parks_again_and_can_be_corrected() {
    let service = Service::start().await;
    service.call("/steps", "k").await;
    let wrong = json!({ "verdict": "step-done", "step": "charge", "output": { "id": "ch_first" } });
    // The call is known to have happened, so not even "not done" makes it again.
    for verdict in [wrong, json!({ "verdict": "not-done" })] {
        assert_eq!(service.resolve("k", verdict).await.status(), 204);
        assert_eq!(service.call("/steps", "k").await.headers()["idempotency-problem"], "outcome-unknown");
    }
    let page = service.get("resolver", &at("", "k")).await.text().await.unwrap();
    assert!(page.contains("output that does not fit") && page.contains("This replaces the output"), "{page}");

    let right = json!({ "verdict": "step-done", "step": "charge", "output": "ch_first" });
    assert_eq!(service.resolve("k", right).await.status(), 204);
    assert_eq!(service.call("/steps", "k").await.json::<String>().await.unwrap(), "ch_first");
    assert_eq!(service.charges.load(SeqCst), 1);
}

#[tokio::test]
async fn an_output_keeps_its_numbers_as_they_were_written() {
    for output in ["[123456789012345678901234567890, 0.10000000000000000001, 1.50]", "null"] {
        for is_form in [false, true] {
            let service = Service::start().await;
            service.call("/steps", "k").await;
            let record = service.record("k").await;
            let v = record["version"].as_str().unwrap();
            let (path, body) = match is_form {
                true => ("", format!("version={v}&reason=r&verdict=step-done&step=charge&output={output}")),
                false => {
                    let common = format!(r#""version": "{v}", "reason": "r", "verdict": "step-done""#);
                    ("/api/resolve", format!(r#"{{{common}, "step": "charge", "output": {output}}}"#))
                }
            };
            service.request("resolver", Method::POST, &at(path, "k")).body(body).send().await.unwrap();
            assert_eq!(service.record("k").await["steps"][1]["output"], output);
        }
    }
}

#[tokio::test]
async fn resolving_an_erased_record_puts_no_data_back() {
    let service = Service::start().await;
    service.call("/fail", "k").await;
    assert_eq!(service.idempotency.erase_key(SCOPE, "k").await.unwrap().erased, 1);
    let done = json!({ "verdict": "done", "status": 201, "body": "personal" });
    assert_eq!(service.resolve("k", done).await.status(), 204);

    let retry = service.call_as(SCOPE, "/fail", "k", "another payment").await;
    assert_eq!(retry.headers()["idempotency-outcome"], "final");
    assert_eq!(retry.headers()["idempotency-problem"], "response-not-stored");
    let record = service.record("k").await;
    assert_eq!((&record["status"], &record["response"]), (&json!(201), &json!(null)));
}

#[tokio::test]
async fn a_keyless_record_with_a_step_done_never_becomes_not_done() {
    let service = Service::start().await;
    let request = reqwest::Client::new().post(format!("{}/steps", service.origin));
    request.header("scope", SCOPE).send().await.unwrap();
    let parked = service.json("/api/records").await;
    let key = parked["records"][0]["key"].as_str().unwrap();

    let refusal = service.resolve(key, json!({ "verdict": "not-done" })).await;
    assert_eq!(refusal.status(), 422);
    assert!(refusal.text().await.unwrap().contains("steps is done"));
    assert_eq!(service.record(key).await["state"], "parked");
}
