//! What a caller is told when any journal fails.

use onceward_client::{Cause, Error, JournalError, MemoryJournal};

use super::conformance::{Flaw, Flawed};
use crate::support::*;

#[tokio::test]
async fn a_full_journal_refuses_new_work_and_evicts_nothing() {
    let api = Api::start([reply(201, "", &"r".repeat(2000))]).await;
    let client = api.client_on(MemoryJournal::with_max_bytes(1000));
    pay(&client, "first").await.unwrap();
    assert_matches!(pay(&client, "second").await, Err(Error::Journal(JournalError::Full(_))));
    assert!(pay(&client, "first").await.unwrap().is_from_journal());
    api.saw_one_operation(1);
    client.forget("first").await.unwrap();
    pay(&client, "second").await.unwrap();
}

#[tokio::test]
async fn an_unconfirmed_write_is_unknown_because_resume_may_send_it() {
    let api = Api::start([created()]).await;
    let client = api.client_on(Flawed(MemoryJournal::new(), Flaw::DoesNotConfirmInserts));
    let failure = unknown(charge(&client).send().await);
    assert_matches!((failure.cause(), api.seen().len()), (Cause::Journal(_), 0));
    assert_eq!(resume_one(&client).await.unwrap().key(), Some(failure.key()));
}
