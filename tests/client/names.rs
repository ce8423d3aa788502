//! A name means once.

use std::time::Duration;

use futures_util::future::try_join_all;
use onceward_client::journal::Journal;
use onceward_client::{Cause, Error};

use crate::support::*;

on_every_journal! {
    a_finished_name_sends_nothing,
    an_unfinished_name_resumes_under_its_key,
    not_done_frees_a_name,
    racing_processes_share_one_key,
    a_call_that_did_nothing_cannot_speak_for_another,
    forgetting_and_pruning_spare_what_is_unfinished,
}

async fn a_finished_name_sends_nothing<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([reply(402, "x-reason: funds", RECEIPT)]).await;
    let first = pay(&api.client_on(open().await), "invoice").await.unwrap();
    let client = api.client_on(open().await);
    let again = charge(&client).body("{ \"amount\": 2000 }\r\n").operation("invoice").send().await.unwrap();
    assert_eq!((first.is_from_journal(), again.is_from_journal()), (false, true));
    assert_eq!((again.status(), again.key(), again.bytes()), (first.status(), first.key(), first.bytes()));
    assert_eq!(again.headers(), first.headers());
    let others =
        [charge(&client).body("{}"), charge(&client).query(&[("a", 1)]), charge(&client).key("mine")];
    for other in others {
        assert_matches!(other.operation("invoice").send().await, Err(Error::NameReused(_)));
    }
    api.saw_one_operation(1);
}

async fn an_unfinished_name_resumes_under_its_key<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([lost(), status(429), created()]).await;
    let client = async || api.builder_on(open().await).attempts(1).build().unwrap();
    unknown(pay(&client().await, "invoice").await);
    let other = charge(&client().await).body("{}").operation("invoice").send().await;
    assert_matches!(other, Err(Error::NameReused(_)));
    unknown(pay(&client().await, "invoice").await);
    pay(&client().await, "invoice").await.unwrap();
    api.saw_one_operation(3);
}

async fn not_done_frees_a_name<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([status(401), created()]).await;
    let client = api.client_on(open().await);
    assert_eq!(outcome(&pay(&client, "invoice").await), "not done");
    charge(&client).body("{}").operation("invoice").send().await.unwrap();
    assert_ne!(api.seen()[0].key(), api.seen()[1].key());
}

async fn racing_processes_share_one_key<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([created().held()]).await;
    let clients = [api.client_on(open().await), api.client_on(open().await)];
    let racers =
        clients.iter().cycle().take(16).map(|it| tokio::spawn(charge(it).operation("invoice").send()));
    let racers = try_join_all(racers);
    api.has_seen(16).await;
    api.release();
    assert!(racers.await.unwrap().iter().all(Result::is_ok));
    api.saw_one_operation(16);
}

async fn a_call_that_did_nothing_cannot_speak_for_another<J: Journal>(open: impl AsyncFn() -> J) {
    for turned_away in [401, 403] {
        let api = Api::start([status(turned_away).held(), lost()]).await;
        let first = tokio::spawn(charge(&api.client_on(open().await)).operation("invoice").send());
        api.has_seen(1).await;
        let second = api.client_on(open().await);
        unknown(pay(&second, "invoice").await);
        api.release();
        assert_matches!(unknown(first.await.unwrap()).cause(), Cause::TakenUp);
        assert_eq!(pending(&second).await.len(), 1);
    }
}

async fn forgetting_and_pruning_spare_what_is_unfinished<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([lost(), lost(), lost(), created()]).await;
    let client = api.client_on(open().await);
    unknown(pay(&client, "unfinished").await);
    pay(&client, "pruned").await.unwrap();
    let first = pay(&client, "forgotten").await.unwrap();
    assert_matches!(client.forget("unfinished").await, Err(Error::Unfinished(_)));
    assert_eq!(
        [client.forget("forgotten").await.unwrap(), client.forget("forgotten").await.unwrap()],
        [true, false]
    );
    assert_eq!(
        client.prune(Duration::MAX).await.unwrap() + client.prune(Duration::from_hours(1)).await.unwrap(),
        0
    );
    onceward_harness::until("the result to age", async || client.prune(Duration::ZERO).await.unwrap() == 1)
        .await;
    assert_eq!(pending(&client).await[0].id.name(), Some("unfinished"));
    assert_ne!(pay(&client, "forgotten").await.unwrap().key(), first.key());
    assert!(!pay(&client, "pruned").await.unwrap().is_from_journal());
}

#[tokio::test]
async fn a_padded_name_does_not_pay_again() {
    let api = Api::start([created()]).await;
    let client = api.client();
    pay(&client, "invoice 42").await.unwrap();
    for padded in ["invoice 42 ", " invoice 42", "invoice 42\u{A0}", "\u{FEFF}invoice 42"] {
        assert!(outcome(&pay(&client, padded).await).contains("white space"), "{padded:?}");
    }
    api.saw_one_operation(1);
}
