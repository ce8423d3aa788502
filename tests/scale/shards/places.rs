use futures_util::future::try_join_all;
use onceward_server::store::{PostgresStore, ShardBy, ShardError, ShardedStore, Store};

use super::{assert_says, databases, open, pool};
use crate::records::{HOUR, assert_replayed, claim, fill, id};

#[tokio::test]
async fn a_changed_list_is_refused_and_changes_nothing() {
    let [a, b, c, blank, foreign] = &databases();
    let store = open([a, b, c], ShardBy::Key).await.unwrap();
    fill(&store, 0..30, HOUR).await;
    open([foreign], ShardBy::Key).await.unwrap();
    let mistakes = [
        (vec![a, c, b], "shard 1 of 3 by key, but it is shard 2 of 3"),
        (vec![a, b], "shard 0 of 2 by key, but it is shard 0 of 3"),
        (vec![a, b, c, blank], "shard 0 of 4 by key, but it is shard 0 of 3"),
        (vec![a, b, b], "shard 2 of 3 by key, but it is shard 1 of 3"),
        (vec![a, blank, c], "not a shard"),
        (vec![blank, b, c], "not a shard"),
        (vec![a, b, foreign], "another list"),
        (vec![], "holds 0"),
    ];
    for (list, words) in mistakes {
        assert_says(open(list, ShardBy::Key).await.unwrap_err(), words);
    }
    assert_says(
        open([a, b, c], ShardBy::Scope).await.unwrap_err(),
        "by scope, but it is shard 0 of 3 by key",
    );
    assert_eq!(blank.sql("select count(*) from onceward_shard"), "0");
    assert_replayed(&open([a, b, c], ShardBy::Key).await.unwrap(), 0..30).await;
}

#[tokio::test]
async fn a_plain_store_on_a_shard_cannot_run_another_shards_key() {
    let [a, b] = &databases();
    let plain = PostgresStore::new(pool(a)).await.unwrap();
    let store = open([a, b], ShardBy::Key).await.unwrap();
    let elsewhere = (0..).map(id).find(|id| store.shard_of(id) == 1).unwrap();
    assert_says(plain.claim(claim(&elsewhere)).await.unwrap_err(), "lives on another of 2 shards");
}

#[tokio::test]
async fn a_plain_stores_records_are_not_sharded_away() {
    let [used, blank] = &databases();
    fill(&PostgresStore::new(pool(used)).await.unwrap(), 0..10, HOUR).await;
    assert!(matches!(open([used, blank], ShardBy::Key).await, Err(ShardError::NotEmpty(0))));
    assert!(matches!(open([blank, used], ShardBy::Key).await, Err(ShardError::NotEmpty(1))));
    assert_replayed(&open([used], ShardBy::Key).await.unwrap(), 0..10).await;
}

#[tokio::test]
async fn many_nodes_form_one_list_at_once() {
    let list = databases::<3>();
    let stores = try_join_all((0..8).map(|_| open(&list, ShardBy::Key))).await.unwrap();
    fill(&stores[0], 0..30, HOUR).await;
    assert_replayed(&stores[7], 0..30).await;
}

#[tokio::test]
async fn a_first_start_that_was_cut_short_is_finished_by_the_next() {
    let [a, b, c] = &databases();
    assert_says(open([a, b, b], ShardBy::Key).await.unwrap_err(), "but it is shard 1 of 3");
    assert_eq!(a.sql("select stage from onceward_shard"), "forming");
    fill(&open([a, b, c], ShardBy::Key).await.unwrap(), 0..30, HOUR).await;
}

#[tokio::test]
async fn teams_can_run_the_sql_themselves() {
    let list = databases::<2>();
    let open = || ShardedStore::options(ShardBy::Key).without_migrations().open(list.iter().map(pool));
    assert_says(open().await.unwrap_err(), "Behind");
    for database in &list {
        PostgresStore::MIGRATIONS
            .iter()
            .chain(ShardedStore::MIGRATIONS)
            .for_each(|sql| _ = database.sql(sql));
    }
    assert_says(open().await.unwrap_err(), "not a shard");
    for (number, database) in list.iter().enumerate() {
        database.sql(&format!("select onceward_take_place('payments', {number}, 2, by_scope => false)"));
    }
    fill(&open().await.unwrap(), 0..30, HOUR).await;
}
