//! How the store lives beside the application's pool.

use std::error::Error;

use futures_util::FutureExt;
use futures_util::future::join_all;
use onceward_harness::{Postgres, until};
use onceward_server::store::{PostgresStore, Store, StoreErrorKind};
use sqlx::postgres::PgPoolOptions;
use sqlx::{Executor, PgPool};

use super::{disconnected, pool, running, sessions};
use crate::support::{claim, pay, settle, won};

/// Enough calls at once to keep every lane and the workers' connection busy.
async fn rush(store: &PostgresStore) {
    let lists = join_all((0..10).map(|_| store.list(running())));
    let (_, lists) = tokio::join!(join_all((0..1200).map(|key| pay(store, key))), lists);
    assert!(lists.iter().all(Result::is_ok));
}

#[tokio::test]
async fn it_takes_three_connections_of_its_own_with_the_pools_hooks_when_the_pool_has_none_to_spare() {
    let database = Postgres::shared().database();
    let options = PgPoolOptions::new().max_connections(1).after_connect(|connection, _| {
        Box::pin(async { connection.execute("set application_name = hooked").await.map(drop) })
    });
    let pool = options.connect(&database.url()).await.unwrap();
    let store = PostgresStore::new(pool.clone()).await.unwrap();
    let _handler = pool.acquire().await.unwrap();
    rush(&store).await;
    assert_eq!(sessions(&database, "application_name = 'hooked'"), 1 + 3);
    drop(store);
    until("only the handler's connection to be left", async || sessions(&database, "true") == 1).await;
}

#[tokio::test]
async fn closing_the_pool_closes_the_store() {
    let database = Postgres::shared().database();
    let pool = pool(&database.url());
    let store = PostgresStore::new(pool.clone()).await.unwrap();
    rush(&store).await;
    let mut queued = store.claim(claim(2000, 1));
    assert!((&mut queued).now_or_never().is_none());
    pool.close().await;
    let queued = queued.await.unwrap_err();
    disconnected(&database).await;
    let later = [
        store.claim(claim(2001, 1)).await.unwrap_err(),
        store.update(settle(1, 1, "again")).await.unwrap_err(),
        store.reap(1).await.unwrap_err(),
    ];
    for error in later.into_iter().chain([queued]) {
        assert_eq!(error.kind(), StoreErrorKind::Refused);
        assert!(error.source().unwrap().to_string().contains("closed pool"), "{error:?}");
    }
}

/// Polls a future a number of times, letting the server answer in between, and drops it.
async fn interrupt(future: impl Future, polls: usize, idle: &PgPool) {
    let mut future = Box::pin(future);
    for _ in 0..polls {
        if future.as_mut().now_or_never().is_some() {
            return;
        }
        idle.execute("select").await.unwrap();
    }
}

#[tokio::test]
async fn a_call_dropped_at_any_point_leaves_no_transaction_open() {
    let database = Postgres::shared().database();
    let (idle, pool) = (
        pool(&database.url()),
        PgPoolOptions::new().max_connections(1).connect_lazy(&database.url()).unwrap(),
    );
    let store = PostgresStore::new(pool.clone()).await.unwrap();
    for polls in 0..12 {
        // Atomic steps rely on this of sqlx: a pooled connection never keeps a cancelled `begin`.
        interrupt(pool.begin(), polls, &idle).await;
        let outside = sqlx::raw_sql("savepoint probe").execute(&pool).await.unwrap_err();
        assert_eq!(outside.as_database_error().unwrap().code().unwrap(), "25P01");

        store.reap(1).await.unwrap();
        interrupt(store.reap(1), polls, &idle).await;
        assert!(won(store.claim(claim(polls as u64, 1)).await));
        assert_eq!(store.list(running()).await.unwrap().ids.len(), polls + 1);
    }
    until("every transaction to end", async || sessions(&database, "state <> 'idle'") == 0).await;
}
