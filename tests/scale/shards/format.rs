//! The fixtures hold places and records as version 1 spreads them. Later releases must find each record there.

use onceward_server::store::{PostgresStore, ShardBy, ShardedStore};

use super::{databases, open};
use crate::records::{assert_replayed, assert_says};

#[tokio::test]
async fn version_1_is_found_where_it_was_put() {
    for (by, fixture) in
        [(ShardBy::Key, include_str!("by-key-1.sql")), (ShardBy::Scope, include_str!("by-scope-1.sql"))]
    {
        let list = databases::<3>();
        for (database, rows) in list.iter().zip(fixture.split("\n\n").skip(1)) {
            database.sql(&[PostgresStore::MIGRATIONS[0], ShardedStore::MIGRATIONS[0], rows].concat());
        }
        assert_replayed(&open(&list, by).await.unwrap(), 0..12).await;
    }
}

#[tokio::test]
async fn one_newer_shard_is_refused() {
    let list = databases::<2>();
    open(&list, ShardBy::Key).await.unwrap();
    list[1].sql("insert into onceward_shard_migrations (version) values (99)");
    let error = open(&list, ShardBy::Key).await.unwrap_err();
    assert_says(std::error::Error::source(&error).unwrap(), "at version 99 and this release knows only");
    assert_says(error, "shard 1 cannot be used");
}
