use std::time::Duration;

use onceward_harness::seed;
use onceward_server::store::{Selection, ShardBy, Store};
use onceward_server::test_kit::conformance;
use ulid::Ulid;

use super::{databases, open, pool, records_in};
use crate::records::{HOUR, everything, fill, id, id_in, list, namespace};

#[tokio::test(flavor = "multi_thread")]
async fn shards_by_key_conform() {
    conformance::run_seeded(open(&databases::<3>(), ShardBy::Key).await.unwrap(), seed()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_by_scope_conform() {
    conformance::run_seeded(open(&databases::<2>(), ShardBy::Scope).await.unwrap(), seed()).await.unwrap();
}

#[tokio::test]
async fn ulids_of_one_scope_and_one_moment_spread_evenly() {
    let store = open(&databases::<3>(), ShardBy::Key).await.unwrap();
    let (mut random, mut counts) = (fastrand::Rng::with_seed(seed()), [0_u32; 3]);
    for _ in 0..100_000 {
        let key = Ulid::from_parts(1_800_000_000_000, random.u128(..)).to_string();
        counts[store.shard_of(&id_in("tenant", &key))] += 1;
    }
    assert!(counts.iter().all(|count| count.abs_diff(33_333) <= 1666), "{counts:?}");
    assert!(store.transactions(&id(0)).is_none() && store.pool_of(&namespace(), "tenant").is_none());
}

#[tokio::test]
async fn sql_has_the_same_pinned_hash() {
    let [database] = databases();
    open([&database], ShardBy::Key).await.unwrap();
    let sql = "select array_agg(onceward_shard_of($1, n)) from unnest(array[1, 2, 3, 4, 16, 256, 65535]) n";
    for (bytes, expected) in [("", [0, 1, 1, 3, 11, 198, 3900]), ("a", [0, 1, 2, 3, 10, 190, 26442])] {
        let query = sqlx::query_scalar::<_, Vec<i32>>(sql).bind(bytes.as_bytes());
        assert_eq!(query.fetch_one(&pool(&database)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_scopes_records_are_in_its_pool() {
    let store = open(&databases::<3>(), ShardBy::Scope).await.unwrap();
    fill(&store, 0..200, HOUR).await;
    for tenant in 0..50 {
        let scope = format!("tenant-{tenant}");
        let count = sqlx::query_scalar::<_, i64>(
            "select count(*) from onceward_records where substr(id, 1, 20) = $1",
        )
        .bind(namespace().scope_prefix(&scope).to_vec());
        assert_eq!(count.fetch_one(store.pool_of(&namespace(), &scope).unwrap()).await.unwrap(), 4);
        assert!(store.transactions(&id(tenant)).is_some());
    }
}

#[tokio::test]
async fn the_reaper_keeps_its_pace_when_one_shard_has_the_backlog() {
    let databases = databases::<3>();
    let store = open(&databases, ShardBy::Key).await.unwrap();
    fill(&store, (0..).filter(|&n| store.shard_of(&id(n)) == 2).take(250), Duration::ZERO).await;
    fill(&store, 10_000..10_100, HOUR).await;
    assert_eq!(store.count(Selection::Expired).await.unwrap().count, 250);
    for (limit, reaped) in [(1, 1), (200, 200), (200, 49)] {
        assert_eq!(store.reap(limit).await.unwrap(), reaped);
    }
    assert_eq!(list(&store, everything()).await, ((10_000..10_100).map(id).collect(), false));
    assert_eq!(databases.iter().map(records_in).sum::<usize>(), 100);
}
