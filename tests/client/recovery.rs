//! What a crash or a dropped future leaves, and how it is finished.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use onceward_client::journal::Journal;
use onceward_client::{Cause, Client, Error, MemoryJournal, Resolution, Response, StatusCode};

use crate::support::*;

on_every_journal! {
    a_dropped_future_leaves_its_entry,
    a_future_dropped_at_any_poll_pays_once,
    entries_belong_to_one_api_and_account,
    an_entry_is_resolved_by_hand,
    a_resume_loop_may_use_the_client,
}

async fn leave_in_doubt(client: &Client, count: usize) {
    let calls = (0..count).map(async |index| unknown(pay(client, &format!("invoice-{index}")).await));
    stream::iter(calls).buffer_unordered(32).count().await;
}

fn parked() -> Reply {
    reply(500, "idempotency-outcome: unknown", "")
}

async fn a_dropped_future_leaves_its_entry<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([created().held(), created()]).await;
    let client = api.client_on(open().await);
    tokio::select! {
        _ = charge(&client).send() => panic!("the reply is held"),
        () = api.has_seen(1) => {}
    }
    let restarted = api.client_on(open().await);
    let [entry] = &pending(&restarted).await[..] else { panic!("not one entry") };
    assert_eq!((entry.key.as_str(), &entry.body[..]), (api.seen()[0].key(), CHARGE.as_bytes()));
    assert_eq!(resume_one(&restarted).await.unwrap().text(), RECEIPT);
    assert!(pending(&client).await.is_empty());
    api.saw_one_operation(2);
}

async fn a_future_dropped_at_any_poll_pays_once<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([created()]).await;
    let client = api.client_on(open().await);
    for polls in 1..=12 {
        let name = polls.to_string();
        let (mut call, mut left) = (pay(&client, &name).boxed(), polls);
        std::future::poll_fn(move |cx| {
            left -= 1;
            if call.poll_unpin(cx).is_ready() || left == 0 { ().into() } else { std::task::Poll::Pending }
        })
        .await;
        pay(&client, &name).await.unwrap();
    }
    assert_eq!(api.seen().iter().map(|it| it.key()).collect::<HashSet<_>>().len(), 12);
}

async fn entries_belong_to_one_api_and_account<J: Journal>(open: impl AsyncFn() -> J) {
    let (api, other_api) = (Api::start([parked()]).await, Api::start([created()]).await);
    leave_in_doubt(&api.client_on(open().await), 1).await;
    for stranger in [api.builder_on(open().await).account("other"), other_api.builder_on(open().await)] {
        assert!(stranger.build().unwrap().resume(1).next().await.is_none());
    }
    let respelled = hasty(api.url().to_uppercase() + "/", open().await).build().unwrap();
    assert_eq!(pending(&respelled).await.len(), 1);
}

async fn an_entry_is_resolved_by_hand<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([parked(), parked(), parked(), created()]).await;
    let client = api.client_on(open().await);
    leave_in_doubt(&client, 2).await;
    let unnamed = unknown(charge(&client).send().await);
    let done = || Resolution::Done(Response::new(StatusCode::OK, "by hand"));
    client.resolve("invoice-0", done()).await.unwrap();
    client.resolve("invoice-1", Resolution::NotDone).await.unwrap();
    client.resolve(unnamed.key(), done()).await.unwrap();
    assert!(pending(&client).await.is_empty());
    assert_matches!(client.resolve("invoice-0", Resolution::NotDone).await, Err(Error::NotPending(_)));
    assert_eq!(pay(&client, "invoice-0").await.unwrap().text(), "by hand");
    assert_eq!(pay(&client, "invoice-1").await.unwrap().text(), RECEIPT);
}

/// More entries than a page holds, and more at once than a pool has connections.
async fn a_resume_loop_may_use_the_client<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([parked()]).await;
    let client = api.client_on(open().await);
    leave_in_doubt(&client, 270).await;
    let (mut resumed, mut names) = (client.resume(32), HashSet::new());
    let resolving = async {
        while let Some(next) = resumed.next().await {
            let id = next.unwrap().entry.id;
            client.resolve(&id, Resolution::NotDone).await.unwrap();
            assert!(names.insert(id));
        }
    };
    tokio::time::timeout(Duration::from_secs(120), resolving).await.expect("deadlocked");
    assert_eq!((names.len(), api.seen().len()), (270, 540));
}

#[tokio::test]
async fn a_buffered_stream_of_calls_may_use_the_client() {
    let (api, file) = (Api::start([created()]).await, File::new());
    let client = api.client_on(file.open().await);
    let calls = stream::iter(0..50).map(|index| charge(&client).operation(index).send().map(move |_| index));
    let forgetting = calls.buffer_unordered(16).then(|index| client.forget(index.to_string()));
    let forgotten = tokio::time::timeout(Duration::from_secs(120), forgetting.try_collect::<Vec<_>>());
    assert_eq!(forgotten.await.expect("deadlocked").unwrap(), [true; 50]);
}

#[tokio::test]
async fn resume_keeps_to_its_concurrency() {
    let api = Api::start([vec![parked(); 10], vec![created().held()]].concat()).await;
    let client = api.client();
    leave_in_doubt(&client, 10).await;
    let resumed = tokio::spawn(client.resume(3).count());
    api.has_seen(13).await;
    // A request through another client gives any that were started too early the time to arrive.
    let bystander = Api::start([created()]).await;
    join_all((0..3).map(|_| charge(&bystander.client()).send())).await;
    assert_eq!(api.seen().len(), 13);
    api.release();
    assert_eq!(resumed.await.unwrap(), 10);
}

#[tokio::test]
async fn nothing_is_sent_past_the_horizon() {
    let (api, file) = (Api::start([parked()]).await, File::new());
    let client = api.client_on(file.open().await);
    leave_in_doubt(&client, 1).await;
    file.sql("update onceward_journal set time_ms = time_ms - 22 * 3600000").await;
    assert_matches!(unknown(resume_one(&client).await).cause(), Cause::Answered(_));
    let age: u64 = api.seen()[1].header("idempotency-age").unwrap().parse().unwrap();
    assert_eq!(age / 3600, 22);

    file.sql("update onceward_journal set time_ms = time_ms - 3600000").await;
    let relaxed = api.builder_on(file.open().await).retry_horizon(Duration::from_hours(48)).build().unwrap();
    assert_matches!(unknown(resume_one(&client).await).cause(), Cause::PastHorizon);
    assert_matches!(unknown(pay(&relaxed, "invoice-0").await).cause(), Cause::PastHorizon);
    api.saw_one_operation(2);
}

#[tokio::test]
async fn pruning_goes_on_past_one_batch() {
    let (api, journal) = (Api::start([created()]).await, MemoryJournal::new());
    let client = api.client_on(journal.clone());
    pay(&client, "invoice").await.unwrap();
    let owner = format!("{} default", api.url());
    let entry = journal.get(&owner, "name:invoice").await.unwrap();
    for index in 0..2500 {
        let (owner, id) = (owner.as_str().into(), format!("name:{index}").into());
        journal
            .swap(onceward_client::journal::Swap { owner, id, expected: None, new: entry.clone() })
            .await
            .unwrap();
    }
    assert_eq!(client.prune(Duration::ZERO).await.unwrap(), 2501);
}

#[tokio::test]
async fn an_entry_dated_in_the_future_is_not_sent() {
    let (file, api) = (File::new(), Api::start([lost(), created()]).await);
    let client = api.builder_on(file.open().await).attempts(1).build().unwrap();
    unknown(pay(&client, "invoice").await);
    file.sql("update onceward_journal set time_ms = time_ms + 86400000").await;
    assert_matches!(unknown(resume_one(&client).await).cause(), Cause::ClockSetBack);
    // A minute is only another machine's clock.
    file.sql("update onceward_journal set time_ms = time_ms - 86340000").await;
    resume_one(&client).await.unwrap();
    api.saw_one_operation(2);
}
