//! One primary and its replica, without a cluster.

use onceward_examples::proxy::Proxy;
use onceward_harness::{Valkey, seed, until, until_some};
use onceward_server::store::{RedisSetupError, RedisStore, Store, StoreErrorKind};

use super::open;
use crate::records::{HOUR, assert_replayed, assert_says, claim, fill, id};

fn replica_at(primary: &Valkey, port: u16) -> Valkey {
    let replica = Valkey::with(&["--replicaof", "127.0.0.1", &port.to_string()]);
    primary.wait_for_replica();
    replica
}

#[tokio::test]
async fn a_replica_is_refused_and_so_is_a_primary_that_would_go_on_without_it() {
    let primary = Valkey::start();
    let replica = replica_at(&primary, primary.address().port());
    assert!(matches!(RedisStore::new(replica.url()).await, Err(RedisSetupError::Replica(_))));
    assert_says(RedisStore::new(primary.url()).await.unwrap_err(), "set `min-replicas-to-write 1`");
}

#[tokio::test]
async fn what_the_replica_lacks_is_neither_acknowledged_nor_shown() {
    let primary = Valkey::with(&["--min-replicas-to-write", "1", "--min-replicas-max-lag", "600"]);
    let link = Proxy::start(primary.address(), seed()).unwrap();
    let _replica = replica_at(&primary, link.address().port());
    let writer = open(&primary).await;
    until("replication", async || writer.claim(claim(&id(1))).await.is_ok()).await;

    link.stall();
    assert_eq!(writer.claim(claim(&id(0))).await.unwrap_err().kind(), StoreErrorKind::Unknown);
    assert!(super::keys_on(&primary).contains("key-0"), "the primary alone has the record");
    let (id, reader, rival) = (id(0), open(&primary).await, open(&primary).await);
    let (read, claimed) = tokio::join!(reader.read(&id), rival.claim(claim(&id)));
    assert_says(read.unwrap_err(), "0 of 1 replicas");
    assert_says(claimed.unwrap_err(), "0 of 1 replicas");

    link.resume();
    assert!(until_some("service", async || reader.read(&id).await.ok()).await.is_some());
}

#[tokio::test]
async fn a_promoted_replica_is_checked_before_it_is_used() {
    let mut primary = Valkey::with(&["--min-replicas-to-write", "1"]);
    let replica = replica_at(&primary, primary.address().port());
    let front = Proxy::start(primary.address(), seed()).unwrap();
    let store = RedisStore::new(format!("redis://{}", front.address())).await.unwrap();
    until("replication", async || store.read(&id(0)).await.is_ok()).await;
    fill(&store, 0..100, HOUR).await;

    primary.kill();
    replica.run("config set appendfsync everysec");
    replica.run("replicaof no one");
    front.redirect(replica.address());
    let refusal = async || format!("{:?}", store.claim(claim(&id(100))).await.unwrap_err());
    until("a refusal", async || refusal().await.contains("appendfsync")).await;
    replica.run("config set appendfsync always");
    until("service", async || store.read(&id(0)).await.is_ok()).await;
    assert_replayed(&store, 0..100).await;
}
