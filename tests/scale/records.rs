//! Claims and updates for tests that care about where records live, and not about what is in them.

use std::collections::BTreeSet;
use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use onceward_protocol::Key;
use onceward_server::store::{
    Claim, Claimed, Due, Guard, Namespace, Query, RecordId, Selection, State, Store, Token, Transition,
    Update,
};

pub(crate) const NAMESPACE: &str = "scale";
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn namespace() -> Namespace {
    Namespace::new(NAMESPACE)
}

pub(crate) fn everything() -> Selection {
    Selection::Prefix(Bytes::copy_from_slice(namespace().prefix()))
}

pub(crate) fn id_in(scope: &str, key: &str) -> RecordId {
    namespace().id(scope, &Key::new(key).unwrap())
}

/// The keys are spread over 50 scopes.
pub(crate) fn scope_and_key(number: usize) -> (String, String) {
    (format!("tenant-{}", number % 50), format!("key-{number}"))
}

pub(crate) fn id(number: usize) -> RecordId {
    let (scope, key) = scope_and_key(number);
    id_in(&scope, &key)
}

pub(crate) fn claim(id: &RecordId) -> Claim {
    Claim { id: id.clone(), token: Token(7), lease: HOUR, head: "head".into(), request: Bytes::new() }
}

pub(crate) fn response(id: &RecordId) -> Bytes {
    [b"\0\xff", id.as_bytes()].concat().into()
}

pub(crate) fn settle(id: &RecordId, retention: Duration) -> Update {
    let to = Transition {
        state: State::Finished,
        token: Token(8),
        due: Due::In(retention),
        wake: None,
        restart: false,
    };
    Update {
        transition: Some(to),
        response: Some(response(id)),
        ..Update::new(id.clone(), Guard::Running(Token(7)))
    }
}

/// Makes a finished record for each of these numbers.
pub(crate) async fn fill(store: &impl Store, numbers: impl IntoIterator<Item = usize>, retention: Duration) {
    let finish = async |id: RecordId| {
        assert!(matches!(store.claim(claim(&id)).await.unwrap(), Claimed::Won(_)));
        assert!(store.update(settle(&id, retention)).await.unwrap());
    };
    stream::iter(numbers).map(id).for_each_concurrent(256, finish).await;
}

pub(crate) async fn assert_replayed(store: &impl Store, numbers: impl IntoIterator<Item = usize>) {
    let replay = async |id: RecordId| match store.claim(claim(&id)).await.unwrap() {
        Claimed::Held(record) => assert_eq!(record.response, response(&id)),
        Claimed::Won(_) => panic!("{id:?} was forgotten"),
    };
    stream::iter(numbers).map(id).for_each_concurrent(256, replay).await;
}

/// Follows all pages. Gives the ids, and whether a part of the store was missed.
pub(crate) async fn list(store: &impl Store, selection: Selection) -> (BTreeSet<RecordId>, bool) {
    let (mut ids, mut missed, mut after) = (BTreeSet::new(), false, None);
    loop {
        let page = store.list(Query { selection: selection.clone(), after, limit: 70 }).await.unwrap();
        page.ids.into_iter().for_each(|id| assert!(ids.insert(id), "an id was listed twice"));
        (missed, after) = (missed || page.missed.is_some(), page.next);
        if after.is_none() {
            return (ids, missed);
        }
    }
}

#[track_caller]
pub(crate) fn assert_says(error: impl Error, words: &str) {
    assert!(format!("{error} {error:?}").contains(words), "`{words}` is not in: {error} {error:?}");
}
