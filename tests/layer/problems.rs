//! The answers that the layer makes itself.

use http::Response;
use onceward_server::{Problem, ProblemCode};
use serde_json::json;

use crate::rig::*;

on_both_stores!(a_retry_that_outlives_its_record_is_refused);

/// Provokes each problem of the contract's table, and checks its status and headers.
async fn provoke_all(node: &Node) -> Vec<Answer> {
    let (app, resumable) = (node.app(Policy::plain().max_request_bytes(4)), node.app(Policy::resumable()));
    let (writer, broken) = feed();
    writer.data("a");
    writer.fail();
    let _running = app.hold(post("running")).await;
    app.send(post("secret").answered((Mark::Secret, "sk"))).await;
    let mut answers = vec![resumable.send(post("failed").panicking()).await.is("503 attempt-failed pending")];
    for (call, gist) in [
        (keyless(), "400 key-missing"),
        (post(""), "400 key-invalid"),
        (post("k").body(broken), "400 body-unreadable"),
        (post("k").body("12345"), "413 body-too-large"),
        (post("k").header("content-type", "application/grpc+proto"), "415 grpc-unsupported"),
        (post("running").body("else"), "422 key-reused"),
        (post("running"), "409 in-progress"),
        (post("k").header("idempotency-age", "259200"), "412 key-expired"),
        (post("k").anonymous(), "500 scope-missing"),
        (post("parked").panicking(), "500 outcome-unknown unknown"),
        (post("secret"), "500 response-not-stored final"),
    ] {
        answers.push(app.send(call).await.is(gist));
    }
    node.link.fail(Op::Claim, Fault::Refuse);
    answers.push(app.send(post("k")).await.is("503 store-unavailable"));
    assert_eq!((app.runs(), node.state("k").await), (3, None), "a refusal makes no claim");
    for answer in &answers {
        let has_wait =
            matches!(answer.header("idempotency-problem"), Some("in-progress" | "store-unavailable"));
        assert_eq!(answer.header("retry-after"), has_wait.then_some("1"));
    }
    answers
}

#[tokio::test]
async fn each_problem_is_rfc_9457_with_an_error_member() {
    for answer in provoke_all(&Site::memory().node()).await {
        let (code, body) = (answer.header("idempotency-problem").unwrap(), answer.json());
        assert_eq!(answer.header("content-type"), Some("application/problem+json"));
        assert_eq!((&body["code"], &body["status"]), (&json!(code), &json!(answer.status.as_u16())));
        assert_eq!(body["type"], format!("urn:onceward:problem:{code}"));
        assert!([&body["title"], &body["detail"]].iter().all(|text| text.as_str().unwrap().len() > 10));
        assert_eq!(
            body["error"],
            json!({"type": "idempotency_error", "code": code, "message": body["detail"]})
        );
        assert_eq!(code == "grpc-unsupported", body["detail"].to_string().contains("consumer"));
    }
}

#[tokio::test]
async fn a_rendering_of_ones_own_keeps_the_protocols_headers() {
    let render = |problem: &Problem| {
        let response = Response::builder().status(problem.code().status()).header("x-should-retry", "maybe");
        response.body(format!("<error>{}</error>", problem.code()).into()).unwrap()
    };
    for answer in provoke_all(&Site::memory().node_with(|it| it.render_problems(render))).await {
        let code = ProblemCode::parse(answer.headers["idempotency-problem"].as_bytes()).unwrap();
        answer.says(&format!("<error>{code}</error>"));
    }
}

#[tokio::test]
async fn refusals_come_in_the_order_key_scope_body() {
    let app = Site::memory().app(Policy::plain().max_request_bytes(1));
    app.send(keyless().anonymous().body("large")).await.is("400 key-missing");
    app.send(post("").anonymous().body("large")).await.is("400 key-invalid");
    app.send(post("k").anonymous().body("large")).await.is("500 scope-missing");
    app.send(post("k").body("large")).await.is("413 body-too-large");
}

async fn a_retry_that_outlives_its_record_is_refused(site: Site) {
    let app = site.app(Policy::plain().retention(HOUR));
    let aged = |key, age| post(key).header("idempotency-age", age);
    for age in ["3600", "99999999999999999999999"] {
        app.send(aged("k", age)).await.is("412 key-expired");
    }
    app.send(aged("k", "3599")).await.is("201 final");
    app.send(aged("k", "3600")).await.is("201 final replayed");
    for age in ["", "-1", "1.5", "1h"] {
        app.send(aged("new", age)).await.is("400 key-invalid").explains("Idempotency-Age");
    }
    app.send(aged("new", "1").header("idempotency-age", "9999")).await.is("400 key-invalid");
    assert_eq!(app.runs(), 1);
}
