use std::time::Duration;

use onceward_examples::proxy::Proxy;
use onceward_harness::{Postgres, seed, until};
use onceward_server::store::{Query, Selection, ShardBy, ShardedStore, Store};
use sqlx::PgPool;

use super::{assert_says, databases, open, pool};
use crate::load::Load;
use crate::records::{HOUR, assert_replayed, claim, everything, fill, id, list};

#[tokio::test(flavor = "multi_thread")]
async fn killing_a_shard_under_load_fails_only_its_keys_and_loses_none() {
    let mut doomed = Postgres::start();
    let ([a, c], b) = (databases(), doomed.database());
    let store = open([&a, &b, &c], ShardBy::Key).await.unwrap();
    let load = Load::start(store.clone());
    load.until("load", 0, |seen| seen.settled.len() > 300).await;

    doomed.crash();
    let (mark, is_doomed) = (load.mark(), |number: &usize| store.shard_of(&id(*number)) == 1);
    load.until("the others to serve", mark, |seen| {
        seen.settled.len() > 40 && seen.failed.iter().any(is_doomed)
    })
    .await;
    assert!(!load.since(mark).ran.iter().any(is_doomed));
    fill(&store, (1_000_000..1_000_100).filter(|number| !is_doomed(number)), HOUR).await;

    doomed.restart();
    load.until("the shard to serve again", load.mark(), |seen| seen.settled.iter().any(is_doomed)).await;
    load.verify().await;
}

#[tokio::test]
async fn workers_see_past_a_silent_shard() {
    let [a, b, c] = databases();
    let proxy = Proxy::start(Postgres::shared().address(), seed()).unwrap();
    let behind_proxy = PgPool::connect_lazy(&a.url_at(proxy.address().port())).unwrap();
    let store = ShardedStore::new([behind_proxy, pool(&b), pool(&c)], ShardBy::Key).await.unwrap();
    fill(&store, 0..300, Duration::ZERO).await;
    let living: Vec<_> = (0..300).map(id).filter(|id| store.shard_of(id) != 0).collect();

    // Each is tried until it holds, since on a loaded machine a living shard may be missed too.
    proxy.stall();
    until("a list", async || list(&store, everything()).await == (living.iter().cloned().collect(), true))
        .await;
    let counted = async || {
        store.count(Selection::Expired).await.map(|tally| (tally.count, tally.missed.is_some())).ok()
    };
    until("a count", async || counted().await == Some((living.len() as u64, true))).await;
    until("the reaper", async || store.reap(1000).await.is_ok() && counted().await == Some((0, true))).await;

    proxy.resume();
    until("the shard to count again", async || counted().await == Some((300 - living.len() as u64, false)))
        .await;
}

#[tokio::test]
async fn a_node_starts_without_a_dead_shard_and_checks_it_when_it_is_back() {
    let mut server = Postgres::start();
    let ([a], b, blank) = (databases(), server.database(), server.database());
    fill(&open([&a, &b], ShardBy::Key).await.unwrap(), 0..40, HOUR).await;
    server.stop();

    let (right, wrong) = tokio::join!(open([&a, &b], ShardBy::Key), open([&a, &blank], ShardBy::Key));
    let (right, wrong) = (right.unwrap(), wrong.unwrap());
    assert_replayed(&right, (0..40).filter(|&number| right.shard_of(&id(number)) == 0)).await;
    server.restart();
    assert_replayed(&right, 0..40).await;
    let there = (0..).map(id).find(|id| wrong.shard_of(id) == 1).unwrap();
    assert_says(wrong.claim(claim(&there)).await.unwrap_err(), "not a shard");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "waits for the reaper's rounds"]
async fn workers_see_all_shards_and_past_a_dead_one() {
    let mut doomed = Postgres::start();
    let ([b, c], a) = (databases(), doomed.database());
    let store = open([&a, &b, &c], ShardBy::Key).await.unwrap();
    crate::workers::see_all_parts_and_past_a_dead_one(store, || doomed.crash()).await;
}

#[tokio::test]
async fn a_shard_that_refuses_connections_is_passed_over_and_a_bad_cursor_is_not() {
    let [a, b] = databases();
    let store = open([&a, &b], ShardBy::Key).await.unwrap();
    fill(&store, 0..40, HOUR).await;
    let query = Query { selection: everything(), after: Some("\0\x01x".into()), limit: 10 };
    assert_says(store.list(query).await.unwrap_err(), "cursor is malformed");

    Postgres::shared().sql(&format!("drop database {} with (force)", a.name()));
    let living = || (0..40).map(id).filter(|id| store.shard_of(id) == 1).collect();
    // The first try may still meet the old connection.
    for _ in 0..2 {
        until("a list", async || list(&store, everything()).await == (living(), true)).await;
    }
}
