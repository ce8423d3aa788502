//! What is retried, and what each run of answers proves.

use std::time::Duration;

use onceward_client::{CallOutcome, Cause, Error, IntoOutcome, MemoryJournal};
use onceward_harness::free_port;

use crate::support::*;

fn problem(status: u16, code: &str) -> Reply {
    reply(status, &format!("idempotency-problem: {code}|retry-after: 0"), "")
}

#[tokio::test]
async fn each_run_of_answers_has_its_outcome() {
    let not_done = || reply(503, "idempotency-outcome: not-done", "");
    for (script, expected, attempts) in [
        (vec![created()], "201", 1),
        (vec![status(402)], "402", 1),
        (vec![status(403)], "403", 1),
        (vec![lost(), created().cut_off(), created()], "201", 3),
        (vec![status(408), status(409), created()], "201", 3),
        (vec![status(502), status(402)], "402", 2),
        (vec![status(429)], "not done", 3),
        (vec![status(401)], "not done", 1),
        (vec![not_done()], "not done", 3),
        (vec![problem(503, "store-unavailable")], "not done", 3),
        (vec![problem(422, "key-reused")], "key reused", 1),
        (vec![lost()], "unknown", 3),
        (vec![lost(), status(429)], "unknown", 3),
        (vec![lost(), not_done()], "unknown", 3),
        (vec![lost(), status(401)], "unknown", 2),
        (vec![lost(), status(404)], "unknown", 2),
        (vec![lost(), problem(422, "key-reused")], "unknown", 2),
        (vec![problem(409, "in-progress"), status(403)], "unknown", 2),
        (vec![problem(412, "key-expired")], "unknown", 1),
        (vec![reply(500, "idempotent-replayed: true", "")], "unknown", 1),
    ] {
        let api = Api::start(script.clone()).await;
        let client = api.client();
        assert_eq!(outcome(&charge(&client).send().await), expected, "{script:?}");
        api.saw_one_operation(attempts);
        assert_eq!(pending(&client).await.len(), usize::from(expected == "unknown"), "{script:?}");
    }
}

#[tokio::test]
async fn a_refused_connection_is_not_done() {
    let client = hasty(format!("http://127.0.0.1:{}", free_port()), MemoryJournal::new()).build().unwrap();
    let Err(Error::NotDone(failure)) = charge(&client).send().await else { panic!("not `NotDone`") };
    assert_matches!((failure.attempts(), failure.cause()), (3, Cause::Connect(_)));
}

#[tokio::test]
async fn unknown_gives_the_key_and_the_last_response() {
    let api = Api::start([reply(503, "", "later"), lost()]).await;
    let failure = unknown(charge(&api.client()).send().await);
    assert_eq!(failure.key().as_str(), api.seen()[0].key());
    assert_eq!(failure.last_response().unwrap().text(), "later");
    let aged: Vec<_> = api.seen().iter().map(|it| it.header("idempotency-age").is_some()).collect();
    assert_eq!(aged, [false, true, true]);
}

#[tokio::test]
async fn polls_cost_neither_attempts_nor_budget() {
    let api = Api::start([vec![problem(409, "in-progress"); 5], vec![created()]].concat()).await;
    let client = api.builder().attempts(1).retry_budget(0, 0.0).build().unwrap();
    assert_eq!(outcome(&charge(&client).send().await), "201");
    api.saw_one_operation(6);
}

#[tokio::test]
async fn silence_until_the_deadline_is_unknown() {
    let api = Api::start([created().held()]).await;
    let client = api.builder().http(|http| http.connect_timeout(Duration::from_secs(60))).build().unwrap();
    let failure = unknown(charge(&client).timeout(Duration::from_millis(50)).send().await);
    assert_matches!(failure.cause(), Cause::TimedOut);
}

#[tokio::test]
async fn only_a_same_origin_307_or_308_is_followed() {
    let moved = |status, to: &str| reply(status, &format!("location: {to}"), "");
    let api = Api::start([moved(307, "/a"), moved(308, "b"), created()]).await;
    assert_eq!(outcome(&charge(&api.client()).send().await), "201");
    let [first, _, last] = &api.seen()[..] else { panic!("not three requests") };
    assert_eq!((&*last.line, last.key(), &*last.body), ("POST /b", first.key(), CHARGE));

    let elsewhere = Api::start([created()]).await;
    for (redirect, expected, requests) in [
        (moved(302, "/a"), "unknown", 1),
        (moved(303, "/a"), "303", 1),
        (moved(307, &elsewhere.url()), "unknown", 1),
        (moved(307, "/charges"), "unknown", 6),
    ] {
        let api = Api::start([redirect]).await;
        let client = api.builder().http(|http| http.redirect(Default::default())).build().unwrap();
        assert_eq!(outcome(&charge(&client).send().await), expected);
        api.saw_one_operation(requests);
    }
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn a_read_is_retried_without_a_key_or_an_entry() {
    let api = Api::start([lost(), status(503), status(200), lost()]).await;
    let client = api.client_on(MemoryJournal::with_max_bytes(0));
    assert_eq!(outcome(&client.get("/charges").send().await), "200");
    assert_matches!(client.get("/charges").send().await, Err(Error::NoAnswer(Cause::Lost(_))));
    assert!(api.seen().iter().flat_map(|it| it.headers.keys()).all(|it| !it.as_str().starts_with("idem")));
}

#[tokio::test]
async fn a_result_converts_for_a_foreign_step() {
    for (answer, expected) in [
        (created(), CallOutcome::Done(201)),
        (status(402), CallOutcome::Done(402)),
        (reply(403, "idempotency-outcome: final", ""), CallOutcome::Done(403)),
        (status(403), CallOutcome::NotDone),
        (status(429), CallOutcome::NotDone),
        (lost(), CallOutcome::Lost),
        (
            problem(422, "key-reused"),
            CallOutcome::Unrecognized("key k was already used for a different request".into()),
        ),
    ] {
        let api = Api::start([answer]).await;
        let called = charge(&api.client()).key("k").send().await.into_outcome();
        assert_eq!(called.map(|response| response.status().as_u16()), expected);
    }
    // A status query that was turned away must not read as proof that the charge was not made.
    let api = Api::start([status(403)]).await;
    assert_matches!(api.client().get("/charges/k").send().await.into_outcome(), CallOutcome::Done(_));
}

#[tokio::test]
async fn a_named_result_converts_alike_when_it_is_read_back() {
    for (answer, expected) in [
        (status(403), CallOutcome::NotDone),
        (status(404), CallOutcome::NotDone),
        (reply(403, "idempotency-outcome: final", ""), CallOutcome::Done(403)),
    ] {
        let api = Api::start([answer]).await;
        let client = api.client();
        for _ in 0..2 {
            let called = pay(&client, "invoice").await.into_outcome();
            assert_eq!(called.map(|response| response.status().as_u16()), expected);
        }
        api.saw_one_operation(1);
    }
}
