//! The PostgreSQL store against real servers.
//!
//! On a single-threaded runtime, calls that are joined all queue before a batch is taken, and so share it.

mod batches;
mod connections;
mod deployments;
mod durability;
mod failover;
mod locks;
mod migrations;
mod outages;
mod plans;

use futures_util::future::join_all;
use onceward_examples::proxy::Proxy;
use onceward_harness::{Database, Postgres, seed, until};
use onceward_server::store::{PostgresStore, Query, Selection, State, Store};
use onceward_server::test_kit::conformance;
use sqlx::PgPool;

use crate::support::{claim, namespace, settle, won};

pub(crate) fn pool(url: &str) -> PgPool {
    PgPool::connect_lazy(url).unwrap()
}

pub(crate) async fn open(url: &str) -> PostgresStore {
    PostgresStore::new(pool(url)).await.unwrap()
}

/// A store on a new database of the shared cluster.
pub(crate) async fn fresh() -> (Database, PostgresStore) {
    let database = Postgres::shared().database();
    let store = open(&database.url()).await;
    (database, store)
}

/// A store on a new database, reached through a proxy.
pub(crate) async fn proxied(cluster: &Postgres) -> (Database, Proxy, PostgresStore) {
    let (database, proxy) = (cluster.database(), Proxy::start(cluster.address(), 0).unwrap());
    let store = open(&database.url_at(proxy.address().port())).await;
    (database, proxy, store)
}

/// Counts the other sessions on the database that meet an SQL condition.
pub(crate) fn sessions(database: &Database, condition: &str) -> usize {
    let others =
        "datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()";
    database
        .sql(&format!("select count(*) from pg_stat_activity where {others} and {condition}"))
        .parse()
        .unwrap()
}

/// Waits until every session has ended, and so has reported its statistics.
pub(crate) async fn disconnected(database: &Database) {
    until("every connection to close", async || sessions(database, "true") == 0).await;
}

pub(crate) fn running() -> Query {
    Query { selection: Selection::State(namespace(), State::Running), after: None, limit: 100 }
}

/// Four nodes start at once and race for keys, and then one runs the conformance suite.
pub(crate) async fn works(url: &str) -> PostgresStore {
    let mut nodes = join_all((0..4).map(|_| open(url))).await;
    for key in 0..50 {
        let claims = join_all(nodes.iter().map(|node| node.claim(claim(key, 1)))).await;
        assert_eq!(claims.into_iter().map(won).filter(|won| *won).count(), 1);
        let updates = join_all(nodes.iter().map(|node| node.update(settle(key, 1, "paid")))).await;
        assert!(updates.into_iter().all(Result::unwrap));
    }
    let store = nodes.remove(0);
    conformance::run_seeded(store.clone(), seed()).await.unwrap();
    store
}
