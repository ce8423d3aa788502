//! Decides from a server's own settings whether it can be trusted with a claim.

use std::collections::HashMap;

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, cmd};

use super::{RedisOptions, RedisSetupError, slots};

/// What a server that passed has said of itself.
#[derive(Debug, Clone, Copy)]
pub(super) struct Standing {
    pub(super) is_primary: bool,
    pub(super) is_clustered: bool,
    /// How many replicas must have a write before it is acknowledged: all that a failover could promote.
    pub(super) replicas: usize,
}

pub(super) async fn check(
    connection: &mut MultiplexedConnection,
    server: &str,
    options: &RedisOptions,
) -> Result<Standing, RedisSetupError> {
    let sections = ["server", "memory", "replication", "cluster"];
    let info: InfoDict = cmd("INFO").arg(&sections).query_async(connection).await.map_err(|error| {
        // Before Redis 7, INFO takes one section.
        if error.detail() == Some("syntax error") {
            RedisSetupError::TooOld(server.into())
        } else {
            error.into()
        }
    })?;
    let field = |name: &str| info.get::<String>(name).unwrap_or_default();
    if field("redis_version").split('.').map_while(|part| part.parse::<u32>().ok()).lt([7, 2]) {
        return Err(RedisSetupError::TooOld(server.into()));
    }
    let refuse = |(risk, opt_out), setting, found, needed| {
        Err(RedisSetupError::Unsafe { server: server.into(), risk, setting, found, needed, opt_out })
    };
    let policy = field("maxmemory_policy");
    if policy != "noeviction" && !options.allow_eviction {
        return refuse(("can evict keys", "allow_eviction"), "maxmemory-policy", policy, "noeviction");
    }
    let (is_primary, is_clustered) = (field("role") == "master", field("cluster_enabled") == "1");
    if options.allow_lost_claims {
        return Ok(Standing { is_primary, is_clustered, replicas: 0 });
    }

    const LOSS: (&str, &str) = ("can lose an acknowledged claim", "allow_lost_claims");
    const MINIMUM: &str = "min-replicas-to-write";
    let needs = [("appendonly", "yes"), ("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
    let names = needs.map(|(name, _)| name);
    let config = cmd("CONFIG").arg("GET").arg(&names).arg(MINIMUM).query_async(connection).await;
    let mut config: HashMap<String, String> = config.map_err(|source| match source.code() {
        Some(_) => RedisSetupError::Unverifiable { server: server.into(), source },
        None => source.into(),
    })?;
    for (setting, needed) in needs {
        let found = config.remove(setting).unwrap_or_default();
        if found != needed {
            return refuse(LOSS, setting, found, needed);
        }
    }

    let attached = info.get::<usize>("connected_slaves").unwrap_or(0);
    let online = (0..attached).filter(|n| field(&format!("slave{n}")).contains("state=online")).count();
    // A replica that has lost its link can still be promoted, until the cluster marks it as failed.
    let electable = if is_clustered { slots::own_replicas(connection).await? } else { 0 };
    let minimum = config.get(MINIMUM).and_then(|value| value.parse().ok()).unwrap_or(0);
    // Without a minimum, a primary that is cut off from its replica looks like one that never had any.
    if minimum == 0 && (attached + electable > 0 || !is_primary && is_clustered) {
        return refuse(LOSS, MINIMUM, "0".into(), "1");
    }
    Ok(Standing { is_primary, is_clustered, replicas: online.max(electable).max(minimum) })
}
