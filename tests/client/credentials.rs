//! Credentials are made for each attempt, and never stored.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use onceward_client::{Cause, Error, MemoryJournal};

use crate::support::*;

#[tokio::test]
async fn each_attempt_is_signed_afresh() {
    let (api, nonce) = (Api::start([lost(), created()]).await, AtomicU32::new(0));
    let client = api.builder().sign(move |attempt| {
        attempt.header("signature", format!("{} {}", nonce.fetch_add(1, Relaxed), attempt.body().len()))
    });
    charge(&client.build().unwrap()).send().await.unwrap();
    let seen = api.seen();
    assert_eq!([seen[0].header("signature"), seen[1].header("signature")], [Some("0 15"), Some("1 15")]);
}

#[tokio::test]
async fn a_401_is_retried_once_and_only_with_fresh_credentials() {
    for (script, renews, expected, requests) in [
        (vec![status(401), created()], true, "201", 2),
        (vec![status(401)], true, "not done", 2),
        (vec![status(401), created()], false, "not done", 1),
    ] {
        let api = Api::start(script).await;
        let client = api.builder().sign(move |it| it.bearer_auth(renews && it.was_rejected()));
        assert_eq!(outcome(&charge(&client.build().unwrap()).send().await), expected);
        api.saw_one_operation(requests);
    }
}

#[tokio::test]
async fn credentials_cannot_change_the_key() {
    let api = Api::start([created()]).await;
    let client = api.builder().sign(|it| it.header("Idempotency-Key", "new")).build().unwrap();
    let result = charge(&client).send().await;
    assert_matches!(result, Err(Error::NotDone(it)) if matches!(it.cause(), Cause::Credentials(_)));
    assert!(api.seen().is_empty());
}

#[tokio::test]
async fn no_credential_reaches_the_journal_or_the_log() {
    let (file, log) = (File::new(), Log::capture());
    let api = Api::start([reply(201, "set-cookie: id=hunter2", RECEIPT), lost()]).await;
    let client = api.builder_on(file.open().await).default_header("x-api-key", "hunter2").sign(|attempt| {
        attempt.query("sig", "hunter2");
        attempt.header("x-mac", "hunter2")
    });
    let client = client.build().unwrap();
    let mut marked = http::HeaderValue::from_static("hunter2");
    marked.set_sensitive(true);
    for name in ["finished", "unfinished"] {
        let request = charge(&client)
            .query(&[("Api-Key", "hunter2")])
            .bearer_auth("hunter2")
            .header("cookie", "hunter2");
        let result = request.header("x-pin", marked.clone()).operation(name).send().await;
        assert!(!format!("{result:?} {client:?}").contains("hunter2"));
    }
    assert_eq!(api.seen()[1].headers.values().filter(|it| it.as_bytes().ends_with(b"hunter2")).count(), 5);
    assert!(file.holds(CHARGE) && file.holds(RECEIPT) && !file.holds("hunter2"));
    assert!(log.text().contains("unfinished") && !log.text().contains("hunter2"));
}

#[tokio::test]
async fn a_resend_needs_the_credentials_that_the_first_send_had() {
    let (api, journal) = (Api::start([lost(), created()]).await, MemoryJournal::new());
    let client = || api.builder_on(journal.clone()).attempts(1);
    unknown(charge(&client().build().unwrap()).bearer_auth("old").send().await);
    let failure = unknown(resume_one(&client().build().unwrap()).await);
    assert_matches!(failure.cause(), Cause::MissingCredential(name) if name == "authorization");
    resume_one(&client().bearer_auth("new").build().unwrap()).await.unwrap();
    assert_eq!(api.seen()[1].header("authorization"), Some("Bearer new"));
}

#[tokio::test]
async fn a_credential_in_the_query_is_sent_but_not_kept() {
    let (api, journal) = (Api::start([lost(), created()]).await, MemoryJournal::new());
    let builder = || api.builder_on(journal.clone()).attempts(1);
    let client = builder().build().unwrap();
    let send = |token| client.post(format!("/c?access_token={token}&token=a%20b")).operation("a").send();
    unknown(send("old").await);
    assert_eq!(pending(&client).await[0].url.query(), Some("token=a%20b"));
    assert_matches!(unknown(resume_one(&client).await).cause(), Cause::MissingCredential(_));
    let signing = builder().sign(|attempt| {
        attempt.query("access_token", "new");
        Ok(())
    });
    resume_one(&signing.build().unwrap()).await.unwrap();
    assert!(send("newer").await.unwrap().is_from_journal());
    let lines: Vec<_> = api.seen().into_iter().map(|it| it.line).collect();
    assert_eq!(lines, ["old", "new"].map(|it| format!("POST /c?token=a%20b&access_token={it}")));
}

#[tokio::test]
async fn a_request_with_its_own_credential_is_not_resent_with_the_clients() {
    let api = Api::start([lost(), created()]).await;
    let client = api.builder().attempts(1).bearer_auth("platform").build().unwrap();
    let send = || charge(&client).bearer_auth("merchant").operation("invoice").send();
    unknown(send().await);
    assert_matches!(unknown(resume_one(&client).await).cause(), Cause::OwnCredential(_));
    send().await.unwrap();
    api.saw_one_operation(2);
    assert_eq!(api.seen()[1].header("authorization"), Some("Bearer merchant"));
}
