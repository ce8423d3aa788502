use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::{Valkey, seed, until};
use onceward_server::store::{
    Claimed, Guard, HistoryChange, RedisStore, Store, StoreErrorKind, Token, Update,
};
use onceward_server::test_kit::conformance;

use super::open;
use crate::load::Load;
use crate::records::{HOUR, assert_replayed, claim, fill, id, settle};

#[tokio::test(flavor = "multi_thread")]
async fn one_server_conforms() {
    let server = Valkey::start();
    conformance::run_seeded(open(&server).await, seed()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_under_load_loses_nothing() {
    let mut server = Valkey::start();
    let load = Load::start(open(&server).await);
    for _ in 0..3 {
        load.until("load", load.mark(), |seen| seen.settled.len() > 300).await;
        server.restart();
    }
    load.verify().await;
}

#[tokio::test]
async fn a_script_whose_reply_is_lost_is_unknown_and_is_not_sent_again() {
    let server = Valkey::start();
    let proxy = Proxy::start(server.address(), seed()).unwrap();
    let store = RedisStore::new(format!("redis://{}", proxy.address())).await.unwrap();
    store.claim(claim(&id(0))).await.unwrap();
    let append = Update {
        history: Some(HistoryChange::Append("x".into())),
        ..Update::new(id(0), Guard::Token(Token(7)))
    };

    proxy.set_faults(&[(Fault::DropReply, 0.1)]);
    let (mut sent, mut lost) = (0, 0);
    while lost < 10 {
        match store.update(append.clone()).await.map_err(|error| error.kind()) {
            Ok(updated) => sent += usize::from(updated),
            Err(StoreErrorKind::Unknown) => lost += 1,
            Err(kind) => assert_eq!(kind, StoreErrorKind::Refused),
        }
    }
    assert_eq!(open(&server).await.read(&id(0)).await.unwrap().unwrap().history.len(), sent + lost);
}

#[tokio::test]
async fn flushed_scripts_are_loaded_again() {
    let server = Valkey::start();
    let store = open(&server).await;
    fill(&store, 0..20, HOUR).await;
    server.run("script flush");
    fill(&store, 20..40, HOUR).await;
}

#[tokio::test]
async fn a_full_server_refuses_only_new_keys() {
    let server = Valkey::start();
    let store = open(&server).await;
    fill(&store, 0..10, HOUR).await;
    store.claim(claim(&id(10))).await.unwrap();
    server.run("config set maxmemory 1");

    assert_eq!(store.claim(claim(&id(11))).await.unwrap_err().kind(), StoreErrorKind::Full);
    assert_replayed(&open(&server).await, 0..10).await;
    assert!(store.update(settle(&id(10), Duration::ZERO)).await.unwrap());
    assert_eq!(store.reap(100).await.unwrap(), 1);
    server.run("config set maxmemory 0");
    fill(&store, 10..12, HOUR).await;
}

#[tokio::test]
async fn many_replays_of_a_large_response_are_all_answered() {
    let server = Valkey::start();
    let (store, response) = (open(&server).await, Bytes::from(vec![1; 8 << 20]));
    store.claim(claim(&id(0))).await.unwrap();
    assert!(store.update(Update { response: Some(response.clone()), ..settle(&id(0), HOUR) }).await.unwrap());
    for claimed in try_join_all((0..12).map(|_| store.claim(claim(&id(0))))).await.unwrap() {
        assert!(matches!(claimed, Claimed::Held(record) if record.response == response));
    }
}

#[tokio::test]
async fn nothing_has_a_time_to_live_and_reaping_leaves_nothing() {
    let server = Valkey::start();
    let store = open(&server).await;
    fill(&store, 0..1200, Duration::ZERO).await;
    assert!(server.info("db0").starts_with("keys=1202,expires=0,"));
    until("the reaper", async || store.reap(5000).await.is_ok_and(|reaped| reaped == 0)).await;
    assert_eq!(super::keys_on(&server), "onceward:format");
}
