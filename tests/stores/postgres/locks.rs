//! Batches that meet other transactions.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, join3};
use onceward_harness::{Postgres, until};
use onceward_server::store::{Claimed, State, Store, Token};
use tokio::time::timeout;

use super::{disconnected, fresh, open, pool, proxied, sessions};
use crate::support::{claim, id, moved, pay, settle, won};

#[tokio::test]
async fn no_batch_waits_behind_an_open_update() {
    let (database, store) = fresh().await;
    assert!(won(store.claim(claim(1, 1)).await));
    assert!(won(store.claim(claim(2, 1)).await));
    assert!(store.update(moved(2, 1, State::Finished, Duration::ZERO)).await.unwrap());
    // Without its lock timeout, a batch that did wait would wait for ever.
    for function in ["batch", "claim", "update"] {
        database.sql(&format!("alter function onceward_{function} set lock_timeout = 0"));
    }
    let mut step = pool(&database.url()).begin().await.unwrap();
    sqlx::query("update onceward_records set history = 'step'").execute(&mut *step).await.unwrap();

    let mut blocked = pin!(store.update(settle(1, 1, "paid")));
    assert!(blocked.as_mut().now_or_never().is_none());
    let others = join3(store.claim(claim(1, 2)), pay(&store, 3), store.reap(10));
    let (duplicate, (), reaped) = timeout(Duration::from_secs(60), others).await.expect("a batch waited");
    assert!(matches!(duplicate.unwrap(), Claimed::Held(record) if record.history.is_empty()));
    assert_eq!(reaped.unwrap(), 0);
    assert!(blocked.as_mut().now_or_never().is_none(), "a locked row proves nothing about the guard");
    // Nor does a call that is alone in its batch.
    let alone = async { (store.claim(claim(1, 2)).await, store.update(settle(1, 9, "stale")).await) };
    let (duplicate, stale) = timeout(Duration::from_secs(60), alone).await.expect("a lone call waited");
    assert!(!won(duplicate) && !stale.unwrap());
    assert!(timeout(Duration::from_millis(300), blocked.as_mut()).await.is_err());
    assert_eq!(sessions(&database, "wait_event_type = 'Lock'"), 0, "a lone update waited");

    step.commit().await.unwrap();
    assert!(blocked.await.unwrap());
    let record = store.read(&id(1)).await.unwrap().unwrap();
    assert_eq!((&record.history[..], &record.response[..]), (&b"step"[..], &b"paid"[..]));
}

#[tokio::test]
async fn an_update_that_met_a_lock_is_fenced_by_what_commits() {
    let (database, store) = fresh().await;
    assert!(won(store.claim(claim(1, 1)).await));
    let mut takeover = pool(&database.url()).begin().await.unwrap();
    sqlx::query("update onceward_records set token = 2").execute(&mut *takeover).await.unwrap();
    let (stale, ()) = tokio::join!(store.update(settle(1, 1, "stale")), async {
        pay(&store, 2).await;
        takeover.commit().await.unwrap();
    });
    assert!(!stale.unwrap());
}

#[tokio::test]
async fn a_key_that_can_be_neither_seen_nor_inserted_is_asked_for_again() {
    let (database, store) = fresh().await;
    for (key, commits) in [(1, true), (2, false)] {
        let mut rival = pool(&database.url()).begin().await.unwrap();
        let insert = "insert into onceward_records (id, token, started, due, revision, state, head, request, \
                      history, response) values ($1, 7, now(), now(), 0, 0, '', '', '', '')";
        sqlx::query(insert).bind(id(key).as_bytes()).execute(&mut *rival).await.unwrap();

        let (claimed, ()) = tokio::join!(store.claim(claim(key, 1)), async {
            // A key that shares the batch gets through while the rival is still open.
            pay(&store, key + 10).await;
            until("the claim to wait", async || sessions(&database, "wait_event_type = 'Lock'") > 0).await;
            if commits { rival.commit().await } else { rival.rollback().await }.unwrap();
        });
        match claimed.unwrap() {
            Claimed::Held(record) => assert!(commits && record.token == Token(7)),
            Claimed::Won(_) => assert!(!commits),
        }
    }
}

#[tokio::test]
async fn nodes_that_take_keys_in_opposite_orders_do_not_deadlock() {
    let database = Postgres::shared().database();
    // Deadlocks are found, and counted, before the store's lock timeout could hide them.
    database.sql(&format!("alter database {} set deadlock_timeout = '5ms'", database.name()));
    let nodes = [open(&database.url()).await, open(&database.url()).await];
    database.sql(
        "create function dawdle() returns trigger language plpgsql as 'begin perform pg_sleep(0.002); return new; end';
         create trigger dawdle before insert or update on onceward_records for each row execute function dawdle()",
    );
    for round in 0..5 {
        let up: Vec<u64> = (round * 20..round * 20 + 20).collect();
        let down: Vec<u64> = up.iter().rev().copied().collect();
        let calls = || up.iter().map(|key| (&nodes[0], *key)).chain(down.iter().map(|key| (&nodes[1], *key)));
        let claims = join_all(calls().map(|(node, key)| node.claim(claim(key, 1)))).await;
        assert_eq!(claims.into_iter().map(won).filter(|won| *won).count(), 20);
        let updates = join_all(calls().map(|(node, key)| node.update(settle(key, 1, "paid")))).await;
        assert!(updates.into_iter().all(Result::unwrap));
    }
    drop(nodes);
    disconnected(&database).await;
    assert_eq!(
        database.sql("select deadlocks from pg_stat_database where datname = current_database()"),
        "0"
    );
}

#[tokio::test]
async fn a_batch_that_finds_large_records_commits_though_its_node_has_stopped_reading() {
    let (database, proxy, store) = proxied(Postgres::shared()).await;
    join_all((0..40).map(|key| pay(&store, key))).await;
    database.sql("update onceward_records set response = repeat('x', 1 << 20)::bytea");
    let read_all = format!("onceward_batch(array(select id from onceward_records){})", ", '{}'".repeat(18));
    let returned =
        format!("select count(*), sum(length(response)) <= 32 << 20 from {read_all} where id is not null");
    assert_eq!(database.sql(&returned), "40|t");

    database.sql("alter function onceward_batch set lock_timeout = 0");
    let mut gate = pool(&database.url()).begin().await.unwrap();
    sqlx::query("lock table onceward_records").execute(&mut *gate).await.unwrap();
    let freeze = async {
        until("the batch to arrive", async || sessions(&database, "wait_event_type = 'Lock'") == 1).await;
        proxy.stall();
        gate.commit().await.unwrap();
        until("its commit", async || database.sql("select count(*) from onceward_records") == "41").await;
        proxy.resume();
    };
    let (replays, read_id) = (join_all((0..60).map(|key| store.claim(claim(key % 40, 2)))), id(0));
    let (replays, read, new, ()) =
        tokio::join!(replays, store.read(&read_id), store.claim(claim(40, 1)), freeze);
    assert!(won(new));
    assert_eq!(read.unwrap().unwrap().response.len(), 1 << 20);
    for replay in replays {
        assert!(matches!(replay.unwrap(), Claimed::Held(record) if record.response.len() == 1 << 20));
    }
}
