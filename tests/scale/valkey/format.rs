//! `format-1.txt` holds records as version 1 stores them. Later releases must go on reading it.

use std::fs::File;
use std::time::Duration;

use onceward_harness::{Valkey, output};
use onceward_server::store::{
    Guard, Record, RedisSetupError, RedisStore, Selection, State, Store, StoreErrorKind, Timestamp, Token,
    Update,
};

use super::{keys_on, open};
use crate::records::{claim, everything, id, list, namespace};

fn loaded() -> Valkey {
    let server = Valkey::start();
    let fixture = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/scale/valkey/format-1.txt")).unwrap();
    output(server.command().stdin(fixture));
    server
}

#[tokio::test]
async fn version_1_is_read_listed_updated_and_reaped() {
    let server = loaded();
    let store = open(&server).await;
    let pending = store.read(&id(0)).await.unwrap().unwrap();
    let expected = Record {
        state: State::Pending,
        token: Token(u64::MAX - 1),
        revision: 3,
        started: Timestamp(1_700_000_000_000_000),
        due: Timestamp::NEVER,
        wake: Some(Timestamp(1_700_000_002_000_000)),
        head: "head".into(),
        request: "request".into(),
        history: "history".into(),
        response: "".into(),
        now: pending.now,
    };
    assert_eq!(pending, expected);
    assert_eq!(store.read(&id(1)).await.unwrap().unwrap().response, &b"\0\xffok"[..]);
    assert!(store.update(Update::new(id(0), pending.unchanged())).await.unwrap());
    assert_eq!(store.reap(10).await.unwrap(), 1);
    for selection in [
        everything(),
        Selection::State(namespace(), State::Pending),
        Selection::Awake(namespace(), Duration::ZERO),
    ] {
        assert_eq!(list(&store, selection).await, ([id(0)].into(), false));
    }
}

#[tokio::test]
async fn another_version_is_refused_and_left_alone() {
    let server = loaded();
    let store = open(&server).await;
    let rewrite =
        "for _, key in ipairs(redis.call('KEYS', '*key-*')) do redis.call('SETRANGE', key, 0, '\\2') end";
    output(server.command().args(["eval", rewrite, "0"]));
    let update = Update::new(id(0), Guard::Token(Token(u64::MAX - 1)));
    assert_eq!(store.claim(claim(&id(0))).await.unwrap_err().kind(), StoreErrorKind::Unreadable);
    assert_eq!(store.update(update).await.unwrap_err().kind(), StoreErrorKind::Unreadable);
    store.reap(10).await.unwrap();
    assert!(keys_on(&server).contains("key-1"));

    output(server.command().args(["set", "onceward:format", "2 1"]));
    assert!(matches!(RedisStore::new(server.url()).await, Err(RedisSetupError::Format(_))));
}
