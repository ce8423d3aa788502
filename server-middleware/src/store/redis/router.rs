//! Knows which node holds each bucket, and follows a cluster's failovers and reshardings.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::RwLock;
use rand::seq::SliceRandom;
use redis::{ConnectionAddr, ConnectionInfo, RedisResult};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::node::Node;
use super::session::connect;
use super::{RedisOptions, slots};

const BETWEEN_REFRESHES: Duration = Duration::from_millis(100);
/// A node that has not given the map within this time is not waited for before the next is asked.
const HEAD_START: Duration = Duration::from_millis(250);

/// One node's view of the cluster.
pub(super) struct Map {
    ranges: Vec<slots::Range>,
    source: ConnectionInfo,
}

impl Map {
    /// Takes the view of whichever node gives it first. There must be at least one.
    pub(super) async fn read(nodes: &[ConnectionInfo]) -> RedisResult<Self> {
        let asks = (0..).zip(nodes).map(|(turn, info)| {
            Box::pin(async move {
                sleep(HEAD_START * turn).await;
                Ok(Self { ranges: slots::read(&mut connect(info).await?).await?, source: info.clone() })
            })
        });
        select_ok(asks).await.map(|(map, _)| map)
    }

    pub(super) fn primary_of(&self, slot: u16) -> Option<ConnectionInfo> {
        let range = self.ranges.iter().find(|range| range.slots.contains(&slot))?;
        Some(self.reach(&range.members[0]))
    }

    /// Primaries and replicas, each once.
    pub(super) fn nodes(&self) -> Vec<ConnectionInfo> {
        let members = self.ranges.iter().flat_map(|range| &range.members);
        let mut nodes: Vec<_> = members.map(|member| self.reach(member)).collect();
        nodes.sort_by_cached_key(|info| info.addr().to_string());
        nodes.dedup_by(|a, b| a.addr() == b.addr());
        nodes
    }

    /// A member's address, with the credentials and TLS settings that reached the source.
    fn reach(&self, member: &slots::Member) -> ConnectionInfo {
        let mut address = self.source.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
            *port = member.port;
            member.host.iter().for_each(|announced| host.clone_from(announced));
        }
        self.source.clone().set_addr(address)
    }
}

pub(super) struct Router {
    /// By bucket.
    nodes: RwLock<Vec<Arc<Node>>>,
    options: RedisOptions,
    doubt: Arc<Notify>,
}

impl Router {
    /// Sends every bucket to one server.
    pub(super) fn new(server: ConnectionInfo, buckets: usize, options: RedisOptions) -> Arc<Self> {
        let doubt = Arc::new(Notify::new());
        let nodes = RwLock::new(vec![Node::start(server, &options, &doubt); buckets]);
        Arc::new(Self { nodes, options, doubt })
    }

    /// Sends each bucket to the primary of its slot, from now on.
    pub(super) fn follow(self: &Arc<Self>, map: Map, slots: Vec<u16>, seeds: Vec<ConnectionInfo>) {
        self.apply(&map, &slots);
        tokio::spawn(refresh(Arc::downgrade(self), self.doubt.clone(), map, slots, seeds));
    }

    pub(super) fn node_of(&self, bucket: usize) -> Arc<Node> {
        self.nodes.read()[bucket].clone()
    }

    fn apply(&self, map: &Map, slots: &[u16]) {
        let mut nodes = self.nodes.write();
        for (bucket, &slot) in slots.iter().enumerate() {
            if let Some(info) = map.primary_of(slot) {
                let known = nodes.iter().find(|node| node.info.addr() == info.addr()).cloned();
                nodes[bucket] = known.unwrap_or_else(|| Node::start(info, &self.options, &self.doubt));
            }
        }
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.doubt.notify_one();
    }
}

async fn refresh(
    router: Weak<Router>,
    doubt: Arc<Notify>,
    mut map: Map,
    slots: Vec<u16>,
    seeds: Vec<ConnectionInfo>,
) {
    loop {
        doubt.notified().await;
        let Some(router) = router.upgrade() else { return };
        // In a random order, so that one node's stale view cannot hold the store back for long.
        let mut nodes = map.nodes();
        nodes.shuffle(&mut rand::rng());
        nodes.extend_from_slice(&seeds);
        match Map::read(&nodes).await {
            Ok(fresh) => {
                router.apply(&fresh, &slots);
                map = fresh;
            }
            Err(error) => tracing::warn!(%error, "no node of the cluster gives its map"),
        }
        sleep(BETWEEN_REFRESHES).await;
    }
}
