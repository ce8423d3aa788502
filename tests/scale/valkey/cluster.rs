use std::collections::HashSet;
use std::time::Duration;

use onceward_harness::{Valkey, ValkeyCluster, output, seed, until};
use onceward_server::store::{RedisStore, Selection, Store};
use onceward_server::test_kit::conformance;

use super::{keys_on, open};
use crate::load::Load;
use crate::records::{HOUR, assert_replayed, assert_says, everything, fill, id, list};

/// The numbers of the records that a node holds.
fn numbers_on(node: &Valkey) -> HashSet<usize> {
    keys_on(node).lines().filter_map(|key| key.rsplit_once("key-")?.1.parse().ok()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_conforms() {
    let cluster = ValkeyCluster::start();
    // The suite lists and counts hundreds of times, and each asks every bucket. The other tests have all 256.
    assert_eq!(output(cluster.nodes[0].command().args(["-c", "set", "onceward:format", "1 24"])), "OK");
    conformance::run_seeded(open(&cluster.nodes[4]).await, seed()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_a_primary_whose_replica_has_stalled_loses_nothing() {
    let mut cluster = ValkeyCluster::start();
    let load = Load::start(open(&cluster.nodes[0]).await);
    load.until("load", 0, |seen| seen.settled.len() > 1000).await;
    let [primary, _, _, replica, ..] = &mut cluster.nodes;

    replica.process().pause();
    let mark = load.mark();
    load.until("some to fail and some to succeed", mark, |seen| {
        seen.failed.len() > 40 && seen.settled.len() > 40
    })
    .await;
    until("the primary to take a claim", async || numbers_on(primary).iter().any(|&number| number >= mark))
        .await;
    let (ran, unreplicated) = (load.since(mark).ran, numbers_on(primary));
    assert!(!ran.iter().any(|number| unreplicated.contains(number)), "a claim was acknowledged too early");

    primary.kill();
    replica.process().resume();
    until("the promotion", async || replica.info("role") == "master").await;
    primary.restart();
    let mark = load.mark();
    until("the new primary to serve", async || {
        let (settled, held) = (load.since(mark).settled, numbers_on(replica));
        settled.iter().any(|number| held.contains(number))
    })
    .await;
    load.verify().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn records_are_found_after_their_slots_move_under_load() {
    let cluster = ValkeyCluster::start();
    let load = Load::start(open(&cluster.nodes[0]).await);
    load.until("load", 0, |seen| seen.settled.len() > 1000).await;
    let [from, to, ..] = &cluster.nodes;
    let before = numbers_on(from);
    let (source, target) = (from.run("cluster myid"), to.run("cluster myid"));
    let mut reshard = from.command();
    reshard.args([
        "--cluster",
        "reshard",
        &from.address().to_string(),
        "--cluster-slots",
        "300",
        "--cluster-yes",
    ]);
    output(reshard.args(["--cluster-from", &source, "--cluster-to", &target]));
    assert!(!numbers_on(to).is_disjoint(&before), "no record moved");
    load.verify().await;
}

#[tokio::test]
async fn workers_see_past_a_silent_primary() {
    let cluster = ValkeyCluster::start();
    let store = open(&cluster.nodes[0]).await;
    fill(&store, 0..600, Duration::ZERO).await;
    let shares = [0, 1, 2].map(|node| numbers_on(&cluster.nodes[node]));
    assert!(shares.iter().all(|share| share.len() > 150));
    let living = || shares[0].union(&shares[2]).map(|&number| id(number)).collect();

    [4, 1].into_iter().for_each(|node| cluster.nodes[node].process().pause());
    until("a list", async || list(&store, everything()).await == (living(), true)).await;
    let none_left = async || {
        store.count(Selection::Expired).await.is_ok_and(|tally| tally.count == 0 && tally.missed.is_some())
    };
    until("the reaper", async || store.reap(1000).await.is_ok() && none_left().await).await;
}

#[tokio::test]
async fn every_node_is_checked_at_the_start_and_a_dead_seed_is_passed_over() {
    let mut cluster = ValkeyCluster::start();
    fill(&open(&cluster.nodes[0]).await, 0..200, HOUR).await;
    cluster.nodes[5].run("config set maxmemory-policy allkeys-lru");
    // A node lists a replica once it has heard that the replica has data.
    let port = cluster.nodes[5].address().port().to_string();
    until("gossip", async || cluster.nodes[0].run("cluster slots").lines().any(|line| line == port)).await;
    assert_says(RedisStore::new(cluster.url()).await.unwrap_err(), &format!("{port} can evict keys"));

    cluster.nodes[5].kill();
    let store = RedisStore::options().open([5, 1].map(|node| cluster.nodes[node].url())).await.unwrap();
    assert_replayed(&store, numbers_on(&cluster.nodes[0])).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_see_all_primaries_and_past_a_dead_one() {
    let mut cluster = ValkeyCluster::start();
    let store = open(&cluster.nodes[0]).await;
    // Node 2 has the first bucket.
    let kill = || [5, 2].into_iter().for_each(|node| cluster.nodes[node].kill());
    crate::workers::see_all_parts_and_past_a_dead_one(store, kill).await;
}
