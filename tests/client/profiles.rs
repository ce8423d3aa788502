//! Each provider's key and answers. The bodies have the shapes that the providers document.

use std::time::Duration;

use onceward_client::{Cause, MemoryJournal, Profile, Verdict};

use crate::support::*;

#[tokio::test]
async fn each_provider_gets_its_header_and_keeps_its_limits() {
    for (profile, header, longest, hours) in [
        (Profile::stripe(), Some("idempotency-key"), 255, 24),
        (Profile::paypal(), Some("paypal-request-id"), 38, 3),
        (Profile::paypal().window(Duration::from_hours(6)), Some("paypal-request-id"), 38, 6),
        (Profile::adyen(), Some("idempotency-key"), 64, 7 * 24),
        (Profile::square(), None, 45, 24),
        (Profile::gocardless(), Some("idempotency-key"), 128, 30 * 24),
        (Profile::open_banking(), Some("x-idempotency-key"), 40, 24),
    ] {
        let api = Api::start([created()]).await;
        let builder = || api.builder().profile(profile.clone());
        let window = Duration::from_hours(hours);
        assert!(builder().retry_horizon(window).build().unwrap_err().to_string().contains("retry_horizon"));
        let client = builder().retry_horizon(window - Duration::from_secs(1)).build().unwrap();
        let key = "k".repeat(longest);
        assert!(outcome(&charge(&client).key(format!("{key}k")).send().await).contains(&longest.to_string()));
        charge(&client).key(&key).send().await.unwrap();
        let [seen] = &api.seen()[..] else { panic!("not one request") };
        let carriers = seen.headers.iter().filter(|(_, value)| **value == key);
        assert_eq!(Vec::from_iter(carriers.map(|(name, _)| name.as_str())), Vec::from_iter(header));
    }
}

#[tokio::test]
async fn each_providers_answers_are_understood() {
    let stripe = |code| format!(r#"{{"error":{{"type":"idempotency_error","code":{code}}}}}"#);
    let paypal = |status, issue| reply(status, "", &format!(r#"{{"details":[{{"issue":"{issue}"}}]}}"#));
    let invalid_state =
        reply(422, "", r#"{"error":{"type":"invalid_state","errors":[{"reason":"retry_failed"}]}}"#);
    let square_reused = reply(400, "", r#"{"errors":[{"code":"IDEMPOTENCY_KEY_REUSED"}]}"#);
    let (captured, busy) =
        (paypal(422, "ORDER_ALREADY_CAPTURED"), paypal(409, "PREVIOUS_REQUEST_IN_PROGRESS"));
    let polled = |answer: Reply| vec![answer.clone(), answer.clone(), answer, created()];
    for (profile, script, expected) in [
        (Profile::stripe(), vec![reply(400, "", &stripe("null"))], "key reused"),
        (
            Profile::stripe(),
            polled(reply(409, "retry-after: 0", &stripe("\"idempotency_key_in_use\""))),
            "201",
        ),
        (
            Profile::stripe(),
            vec![reply(400, "idempotency-problem: key-invalid", &stripe("null"))],
            "not done",
        ),
        (Profile::stripe(), vec![reply(500, "stripe-should-retry: false", ""), created()], "unknown"),
        (Profile::stripe(), vec![reply(402, "", "<html>")], "402"),
        (Profile::paypal(), vec![lost(), lost(), busy, created()], "201"),
        (Profile::paypal(), vec![captured.clone()], "422"),
        (Profile::paypal(), vec![lost(), captured], "unknown"),
        (Profile::paypal(), vec![lost(), paypal(422, "INSTRUMENT_DECLINED")], "422"),
        (Profile::adyen(), polled(reply(422, "retry-after: 0", r#"{"errorCode":"704"}"#)), "201"),
        (Profile::adyen(), vec![reply(422, "Transient-Error: true", ""), created()], "201"),
        (Profile::adyen(), vec![reply(422, "", r#"{"errorCode":"137"}"#)], "422"),
        (Profile::square(), vec![square_reused.clone()], "key reused"),
        (Profile::square(), vec![lost(), square_reused], "unknown"),
        (Profile::gocardless(), vec![invalid_state.clone()], "422"),
        (Profile::gocardless(), vec![lost(), invalid_state], "unknown"),
    ] {
        let api = Api::start(script.clone()).await;
        let client = api.builder().profile(profile).build().unwrap();
        assert_eq!(outcome(&charge(&client).send().await), expected, "{script:?}");
    }
}

#[tokio::test]
async fn a_gocardless_conflict_is_done_and_names_the_resource() {
    let conflict = r#"{"error":{"type":"invalid_state","errors":[
        {"reason":"idempotent_creation_conflict","links":{"conflicting_resource_id":"PM1"}}]}}"#;
    let api = Api::start([lost(), reply(409, "", conflict)]).await;
    let client = api.builder().profile(Profile::gocardless()).build().unwrap();
    for _ in 0..2 {
        let response = pay(&client, "invoice").await.unwrap().error_for_status().unwrap();
        let stand_in = response.stand_in().unwrap();
        assert_eq!((stand_in.wire_status.as_u16(), stand_in.resource.as_deref()), (409, Some("PM1")));
    }
    api.saw_one_operation(2);
}

#[tokio::test]
async fn squares_key_joins_the_body_and_changes_nothing_else() {
    for (body, sent) in [
        (r#" {"n": 12345678901234567890123}"#, r#" {"idempotency_key":"KEY","n": 12345678901234567890123}"#),
        ("{\n}", "{\"idempotency_key\":\"KEY\"\n}"),
        (r#"{"n":1, "idempotency_key": "mine"}"#, r#"{"n":1, "idempotency_key": "KEY"}"#),
    ] {
        let api = Api::start([lost(), created()]).await;
        let client = api.builder().profile(Profile::square()).build().unwrap();
        let response = charge(&client).body(body).send().await.unwrap();
        let sent = sent.replace("KEY", response.key().unwrap().as_str());
        assert_eq!(Vec::from_iter(api.seen().iter().map(|it| &it.body)), [&sent, &sent]);
    }
}

#[tokio::test]
async fn what_the_api_would_not_recognise_is_never_resent() {
    use onceward_client::Method;
    for (profile, method, body) in [
        (Profile::no_deduplication(), Method::POST, CHARGE),
        (Profile::square(), Method::POST, "[]"),
        (Profile::open_banking(), Method::DELETE, ""),
    ] {
        let (api, journal) = (Api::start([lost(), created()]).await, MemoryJournal::new());
        let client = api.builder_on(journal.clone()).profile(profile).build().unwrap();
        let call = || client.request(method.clone(), "/charges").body(body).operation("invoice").send();
        unknown(call().await);
        assert_matches!(unknown(call().await).cause(), Cause::NotDeduplicated);
        // Not even by a later deploy that believes the API deduplicates.
        assert_matches!(unknown(resume_one(&api.client_on(journal)).await).cause(), Cause::NotDeduplicated);
        let [seen] = &api.seen()[..] else { panic!("not one request") };
        assert!(!format!("{seen:?}").contains("idempotency"));
    }
}

#[tokio::test]
async fn a_profile_of_ones_own_overrides_the_table() {
    let api = Api::start([status(423), status(418)]).await;
    let profile = Profile::header("X-Request-Id", Duration::from_hours(1))
        .classify(|response| (response.status() == 423).then_some(Verdict::NotDone { retry: true }));
    let client = api.builder().profile(profile).build().unwrap();
    let response = charge(&client).send().await.unwrap();
    assert_eq!(response.status(), 418);
    assert_eq!(api.seen()[1].header("x-request-id"), response.key().map(|key| key.as_str()));
}
