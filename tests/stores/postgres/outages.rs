//! Servers that go away, fall silent or stop being the primary.

use std::error::Error;
use std::time::Duration;

use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::{Postgres, until};
use onceward_server::store::{PostgresStore, SchemaError, Store, StoreErrorKind};
use tokio::time::timeout;

use super::{fresh, open, pool, proxied, running, sessions};
use crate::support::{claim, id, pay, won};

/// Waits until both kinds of connection work again. Callers give up in time, as the engine's do.
async fn recovered(store: &PostgresStore) {
    let patience = Duration::from_millis(300);
    until("batches to run", async || {
        matches!(timeout(patience, store.claim(claim(999, 1))).await, Ok(Ok(_)))
    })
    .await;
    until("the workers to run", async || matches!(timeout(patience, store.reap(1)).await, Ok(Ok(_)))).await;
}

#[tokio::test]
async fn a_server_that_is_down_is_refused_with_the_cause_and_is_found_again() {
    let mut cluster = Postgres::start();
    let store = open(&cluster.url()).await;
    pay(&store, 1).await;
    store.reap(1).await.unwrap();
    cluster.crash();
    // Each lane's first call may go to its old connection.
    for _ in 0..2 {
        store.claim(claim(2, 1)).await.unwrap_err();
    }
    let error = store.claim(claim(2, 1)).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Refused);
    assert!(error.source().unwrap().to_string().contains("refused"), "{error:?}");

    cluster.restart();
    recovered(&store).await;
    assert!(!won(store.claim(claim(1, 2)).await));
    pay(&store, 2).await;
}

#[tokio::test]
async fn connections_that_fall_silent_for_ever_are_replaced() {
    let cluster = Postgres::shared();
    let (database, hole) = (cluster.database(), Proxy::start(cluster.address(), 0).unwrap());
    let front = Proxy::start(hole.address(), 0).unwrap();
    let store = open(&database.url_at(front.address().port())).await;
    pay(&store, 1).await;
    store.reap(1).await.unwrap();

    hole.stall();
    for key in 2..5 {
        timeout(Duration::from_millis(20), store.claim(claim(key, 1))).await.unwrap_err();
    }
    front.redirect(cluster.address());
    recovered(&store).await;
    assert!(!won(store.claim(claim(1, 2)).await));
}

#[tokio::test]
async fn a_lost_reply_is_unknown_because_the_claim_may_have_committed() {
    let (database, proxy, store) = proxied(Postgres::shared()).await;
    let mut key = 0;
    // The fault may meet a ping or a handshake instead of a batch.
    until("a claim to commit unheard", async || {
        key += 2;
        pay(&store, key).await;
        proxy.inject(Fault::DropReply);
        let result = store.claim(claim(key + 1, 1)).await;
        until("the server to finish", async || sessions(&database, "state <> 'idle'") == 0).await;
        let committed = store.read(&id(key + 1)).await.unwrap().is_some();
        let Err(error) = result else { return false };
        assert!(!committed || error.kind() == StoreErrorKind::Unknown, "{error:?}");
        committed
    })
    .await;
}

#[tokio::test]
async fn a_claim_whose_caller_has_left_may_still_commit_and_keeps_its_key() {
    let (database, store) = fresh().await;
    database.sql(
        "create function gate() returns trigger language plpgsql as
             'begin set local lock_timeout = 0; perform pg_advisory_xact_lock(1); return new; end';
         create trigger gate before insert on onceward_records for each row execute function gate()",
    );
    let mut gate = pool(&database.url()).begin().await.unwrap();
    sqlx::query("select pg_advisory_xact_lock(1)").execute(&mut *gate).await.unwrap();
    tokio::select! {
        result = store.claim(claim(1, 1)) => panic!("the gate let {result:?} through"),
        () = until("the claim to wait", async || sessions(&database, "wait_event = 'advisory'") > 0) => {}
    }
    gate.commit().await.unwrap();
    until("the claim to commit", async || database.sql("select count(*) from onceward_records") == "1").await;
    assert!(!won(store.claim(claim(1, 2)).await));
}

#[tokio::test]
async fn only_a_primary_is_used() {
    let mut old = Postgres::start();
    let (database, proxy, store) = proxied(&old).await;
    pay(&store, 1).await;
    store.reap(1).await.unwrap();
    let new = old.standby();
    for options in [PostgresStore::options(), PostgresStore::options().without_migrations()] {
        assert!(matches!(options.open(pool(&database.url_at(new.port()))).await, Err(SchemaError::Standby)));
    }

    // The old primary stays up and keeps its connections, so only the store can end them.
    proxy.redirect(new.address());
    old.configure("default_transaction_read_only", "on");
    until("the demotion to show", async || store.read(&id(1)).await.is_err()).await;
    for _ in 0..3 {
        assert_eq!(store.claim(claim(1, 2)).await.unwrap_err().kind(), StoreErrorKind::Refused);
        store.list(running()).await.unwrap_err();
    }
    new.promote();
    recovered(&store).await;
    assert!(!won(store.claim(claim(1, 2)).await));
    assert_eq!(database.sql("select count(*) from onceward_records"), "1");
}
