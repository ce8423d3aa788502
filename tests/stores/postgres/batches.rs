//! Group commit, and its queue.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use onceward_harness::Postgres;
use onceward_server::store::{Claim, Claimed, Store, StoreError, StoreErrorKind, Token, Update};

use super::{fresh, open};
use crate::support::{HOUR, claim, id, pay, settle, won};

#[tokio::test]
async fn calls_that_queue_together_share_one_commit() {
    let (database, store) = fresh().await;
    join_all((0..200).map(|key| store.claim(claim(key, 1)))).await;
    assert_eq!(database.sql("select count(*), count(distinct xmin::text) from onceward_records"), "200|1");
}

#[tokio::test]
async fn the_same_key_many_times_in_one_batch_has_one_winner() {
    let (_database, store) = fresh().await;
    let claims = join_all((0..50).map(|token| store.claim(claim(1, token)))).await;
    let winner = store.read(&id(1)).await.unwrap().unwrap().token;
    for (token, claimed) in (0..).zip(claims) {
        match claimed.unwrap() {
            Claimed::Won(_) => assert_eq!(Token(token), winner),
            Claimed::Held(record) => assert!(record.token == winner && Token(token) != winner),
        }
    }
}

#[tokio::test]
async fn one_bad_call_fails_alone() {
    let (database, store) = fresh().await;
    database.sql("alter table onceward_records add check (token <> 13 and response <> 'bad')");
    let claims = join_all((0..40).map(|key| store.claim(claim(key, key)))).await;
    for (key, claimed) in (0..).zip(claims) {
        match key {
            13 => assert_eq!(claimed.unwrap_err().kind(), StoreErrorKind::Refused),
            _ => assert!(won(claimed)),
        }
    }
    let settles = (20..40).map(|key| store.update(settle(key, key, if key == 31 { "bad" } else { "paid" })));
    for (key, settled) in (20..).zip(join_all(settles).await) {
        let expected = if key == 31 { Err(StoreErrorKind::Refused) } else { Ok(true) };
        assert_eq!(settled.map_err(|error| error.kind()), expected);
    }
    assert_eq!(database.sql("select count(*), sum(revision) from onceward_records"), "39|19");
}

#[tokio::test]
async fn a_replay_writes_nothing() {
    // Any write, even a row lock, takes a transaction id. They are counted across a cluster, so this has its own.
    let cluster = Postgres::builder().setting("autovacuum", "off").start();
    let store = open(&cluster.url()).await;
    let next_transaction = || cluster.sql("select pg_snapshot_xmax(pg_current_snapshot())");
    let at_first = next_transaction();
    pay(&store, 1).await;
    assert!(won(store.claim(claim(2, 1)).await));
    let before = next_transaction();
    assert_ne!(before, at_first);
    for key in [1, 2] {
        assert!(!won(store.claim(claim(key, 2)).await));
        assert!(store.read(&id(key)).await.unwrap().is_some());
    }
    assert_eq!(next_transaction(), before);
}

#[tokio::test]
async fn the_queue_is_bounded_in_count_and_still_takes_updates() {
    let (database, store) = fresh().await;
    assert!(won(store.claim(claim(0, 1)).await));
    let mut waiting = Vec::new();
    for key in 1..=5000 {
        let mut call = store.claim(claim(key, 1));
        match (&mut call).now_or_never() {
            Some(refusal) => assert_eq!(refusal.unwrap_err().kind(), StoreErrorKind::Refused),
            None => waiting.push(call),
        }
    }
    assert_eq!(waiting.len(), 4096);
    assert!(store.update(settle(0, 1, "paid")).await.unwrap());
    assert!(join_all(waiting).await.into_iter().all(won));
    assert_eq!(database.sql("select count(*) from onceward_records"), "4097");
    pay(&store, 5000).await;
}

#[tokio::test]
async fn the_queue_is_bounded_in_bytes_and_sends_nothing_for_callers_that_left() {
    let (database, store) = fresh().await;
    let request = Bytes::from(vec![0; 1 << 20]);
    let large = |key| Claim { head: Bytes::new(), request: request.clone(), ..claim(key, 1) };
    assert_eq!((0..100).filter(|key| store.claim(large(*key)).now_or_never().is_none()).count(), 64);
    // The queue is first in, first out.
    assert!(!store.update(settle(0, 1, "paid")).await.unwrap());
    pay(&store, 100).await;
    assert_eq!(database.sql("select count(*) from onceward_records"), "1");
}

#[tokio::test]
async fn the_queue_takes_65536_updates_or_256_mib_of_them() {
    for (bytes, room) in [(0, 65_536), (1 << 20, 256)] {
        let ((_database, store), response) = (fresh().await, Bytes::from(vec![0; bytes]));
        let update = |key| Update { response: Some(response.clone()), ..settle(key, 1, "") };
        let refusal = (0..=room).find_map(|key| Some((key, store.update(update(key)).now_or_never()?)));
        let (taken, refusal) = refusal.unwrap();
        assert_eq!((taken, refusal.unwrap_err().kind()), (room, StoreErrorKind::Refused));
    }
}

#[tokio::test]
async fn a_lone_call_does_what_it_would_in_a_batch() {
    let (database, store) = fresh().await;
    let mut seen = Vec::new();
    for keys in [0..1, 1..3] {
        let claims = |token| {
            join_all(
                keys.clone().map(|key| store.claim(Claim { request: "kept".into(), ..claim(key, token) })),
            )
        };
        let settles = |token| join_all(keys.clone().map(|key| store.update(settle(key, token, "paid"))));
        let timeless = |claimed: &Result<Claimed, StoreError>| match claimed.clone().unwrap() {
            Claimed::Won(_) => None,
            Claimed::Held(it) => Some((
                it.state,
                it.token,
                it.revision,
                it.head,
                it.request,
                it.history,
                it.response,
                it.due.since(it.started) >= HOUR,
            )),
        };
        let (fresh, running) = (timeless(&claims(1).await[0]), timeless(&claims(2).await[0]));
        let (stale, settled) = (settles(2).await.remove(0).unwrap(), settles(1).await.remove(0).unwrap());
        seen.push((fresh, running, stale, settled, timeless(&claims(2).await[0])));
    }
    assert_eq!(seen[0], seen[1]);
    assert!(matches!(seen[0], (None, Some(_), false, true, Some(_))));
    assert_eq!(database.sql("select count(*) from onceward_records where request = ''"), "3");
}
