//! Reads a cluster's map of slots.

use std::ops::RangeInclusive;

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Value, cmd, from_redis_value_ref};

pub(super) struct Range {
    pub(super) slots: RangeInclusive<u16>,
    /// The primary, and then the replicas that have not failed.
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    /// `None` stands for the host that was asked.
    pub(super) host: Option<String>,
    pub(super) port: u16,
    id: String,
}

pub(super) async fn read(connection: &mut MultiplexedConnection) -> RedisResult<Vec<Range>> {
    let rows: Vec<Vec<Value>> = cmd("CLUSTER").arg("SLOTS").query_async(connection).await?;
    Ok(rows.iter().filter_map(|row| range(row)).collect())
}

/// How many replicas the cluster lists for the node at the other end.
pub(super) async fn own_replicas(connection: &mut MultiplexedConnection) -> RedisResult<usize> {
    let id: String = cmd("CLUSTER").arg("MYID").query_async(connection).await?;
    let own = read(connection).await?.into_iter().find(|range| range.members[0].id == id);
    Ok(own.map_or(0, |range| range.members.len() - 1))
}

fn range(row: &[Value]) -> Option<Range> {
    let [first, last, members @ ..] = row else { return None };
    let members: Vec<_> = members.iter().map(member).collect::<Option<_>>()?;
    let slots = from_redis_value_ref(first).ok()?..=from_redis_value_ref(last).ok()?;
    (!members.is_empty()).then_some(Range { slots, members })
}

fn member(value: &Value) -> Option<Member> {
    let [host, port, id, ..] = value.as_sequence()? else { return None };
    let host = from_redis_value_ref::<Option<String>>(host).ok()?.filter(|host| !host.is_empty());
    Some(Member { host, port: from_redis_value_ref(port).ok()?, id: from_redis_value_ref(id).ok()? })
}
