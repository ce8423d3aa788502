//! Starting the store: finding the servers, checking them, and agreeing on the format.

use futures_util::future::{join_all, select_ok};
use redis::aio::MultiplexedConnection;
use redis::{ConnectionInfo, IntoConnectionInfo, Pipeline, RedisResult, cmd};

use super::bucket::Bucket;
use super::format::{self, FORMAT_KEY, VERSION};
use super::router::{Map, Router};
use super::session::connect;
use super::{RedisSetupError, RedisStore, settings};

/// Enough to spread evenly over a few dozen primaries. A single server has one, so that a batch is one script.
const CLUSTER_BUCKETS: usize = 256;
const SLOTS: usize = 16_384;

/// How a [`RedisStore`] starts.
#[derive(Debug, Clone)]
pub struct RedisOptions {
    pub(super) allow_eviction: bool,
    pub(super) allow_lost_claims: bool,
}

impl RedisOptions {
    /// Accepts any `maxmemory-policy`. A key that the server evicts runs again when it is retried.
    pub fn allow_eviction(mut self) -> Self {
        self.allow_eviction = true;
        self
    }

    /// Accepts any persistence and replication, and waits for neither. After a crash or a failover, the keys of
    /// the last moments run again when they are retried.
    pub fn allow_lost_claims(mut self) -> Self {
        self.allow_lost_claims = true;
        self
    }

    /// Opens the store on one server, or on the cluster that any of these servers is part of.
    pub async fn open(
        self,
        addresses: impl IntoIterator<Item = impl IntoConnectionInfo>,
    ) -> Result<RedisStore, RedisSetupError> {
        let seeds = addresses.into_iter().map(IntoConnectionInfo::into_connection_info);
        let seeds = seeds.collect::<RedisResult<Vec<_>>>()?;
        if seeds.is_empty() {
            return Err(RedisSetupError::NoAddress);
        }
        let reach = seeds
            .iter()
            .map(|seed| Box::pin(async move { connect(seed).await.map(|open| (seed.clone(), open)) }));
        let (seed, mut connection) = select_ok(reach).await?.0;
        let standing = settings::check(&mut connection, &seed.addr().to_string(), &self).await?;
        let (router, buckets) = if standing.is_clustered {
            self.open_cluster(seed, connection, seeds).await?
        } else if seeds.len() > 1 {
            return Err(RedisSetupError::NotACluster(seed.addr().to_string()));
        } else if standing.is_primary {
            let buckets = agree(&mut connection, 1).await?;
            (Router::new(seed, buckets, self), buckets)
        } else {
            return Err(RedisSetupError::Replica(seed.addr().to_string()));
        };
        Ok(RedisStore { buckets: (0..buckets).map(|number| Bucket::new(number, router.clone())).collect() })
    }

    async fn open_cluster(
        self,
        seed: ConnectionInfo,
        mut connection: MultiplexedConnection,
        seeds: Vec<ConnectionInfo>,
    ) -> Result<(std::sync::Arc<Router>, usize), RedisSetupError> {
        let map = Map::read(std::slice::from_ref(&seed)).await?;
        // Replicas too: one that can evict would do so on its promotion, before anyone could refuse it.
        let checks = map.nodes().into_iter().map(async |node| {
            settings::check(&mut connect(&node).await?, &node.addr().to_string(), &self).await
        });
        for result in join_all(checks).await {
            match result {
                Ok(_) => {}
                Err(RedisSetupError::Server(error)) => {
                    tracing::warn!(%error, "a node of the cluster is down")
                }
                Err(error) => return Err(error),
            }
        }
        let slot = cmd("CLUSTER").arg("KEYSLOT").arg(FORMAT_KEY).query_async(&mut connection).await?;
        let holder = map.primary_of(slot).unwrap_or_else(|| seed.clone());
        let buckets = agree(&mut connect(&holder).await?, CLUSTER_BUCKETS).await?;
        let mut slots = Pipeline::new();
        for bucket in 0..buckets {
            slots.cmd("CLUSTER").arg("KEYSLOT").arg(format::index_key(bucket));
        }
        let router = Router::new(seed, buckets, self);
        router.follow(map, slots.query_async(&mut connection).await?, seeds);
        Ok((router, buckets))
    }
}

/// Gives the recorded number of buckets, so that records are still found after a move into or out of a cluster.
async fn agree(connection: &mut MultiplexedConnection, buckets: usize) -> Result<usize, RedisSetupError> {
    // Read first, since a server that is full or short of replicas refuses even a write that would change nothing.
    let mut recorded: Option<String> = cmd("GET").arg(FORMAT_KEY).query_async(connection).await?;
    if recorded.is_none() {
        let ours = format!("{VERSION} {buckets}");
        recorded = cmd("SET").arg(FORMAT_KEY).arg(ours).arg("NX").arg("GET").query_async(connection).await?;
    }
    let Some(recorded) = recorded else { return Ok(buckets) };
    let count = recorded.strip_prefix(&format!("{VERSION} ")).and_then(|count| count.parse().ok());
    count.filter(|count| (1..=SLOTS).contains(count)).ok_or(RedisSetupError::Format(recorded))
}
