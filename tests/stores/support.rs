//! Short ways to call a store.

use std::time::Duration;

use bytes::Bytes;
use onceward_server::store::{
    Claim, Claimed, Due, Guard, Namespace, RecordId, State, Store, StoreError, Token, Transition, Update,
};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn namespace() -> Namespace {
    Namespace::new("stores")
}

/// An id whose key is as long as a ULID, and sorts by `key`.
pub(crate) fn id(key: u64) -> RecordId {
    RecordId::from_bytes([&namespace().scope_prefix("account")[..], format!("{key:026}").as_bytes()].concat())
}

pub(crate) fn claim(key: u64, token: u64) -> Claim {
    Claim { id: id(key), token: Token(token), lease: HOUR, head: "head".into(), request: Bytes::new() }
}

pub(crate) fn moved(key: u64, token: u64, state: State, due: Duration) -> Update {
    let transition = Transition { state, token: Token(token), due: Due::In(due), wake: None, restart: false };
    Update { transition: Some(transition), ..Update::new(id(key), Guard::Token(Token(token))) }
}

pub(crate) fn settle(key: u64, token: u64, response: impl Into<Bytes>) -> Update {
    Update {
        request: Some(Bytes::new()),
        response: Some(response.into()),
        ..moved(key, token, State::Finished, HOUR)
    }
}

#[track_caller]
pub(crate) fn won(claimed: Result<Claimed, StoreError>) -> bool {
    matches!(claimed.unwrap(), Claimed::Won(_))
}

/// Takes a new key from claim to finish.
pub(crate) async fn pay(store: &impl Store, key: u64) {
    assert!(won(store.claim(claim(key, 1)).await));
    assert!(store.update(settle(key, 1, "paid")).await.unwrap());
}
