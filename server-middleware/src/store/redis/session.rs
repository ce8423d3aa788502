//! One checked connection to a primary: it runs scripts, and waits until what they wrote or saw is safe.
//!
//! It is a plain connection that never reconnects, so nothing is ever sent twice behind the store's back.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionInfo, Pipeline, RedisResult, Value, cmd};
use tokio::time::Instant;

use super::settings::{self, Standing};
use super::{RedisOptions, RedisSetupError};
use crate::store::StoreError;

const CONNECT: Duration = Duration::from_secs(4);
/// A connection that stays silent this long is given up.
const SILENCE: Duration = Duration::from_secs(15);
const WAIT_MILLIS: u32 = 4000;
/// Settings and roles change under a live connection. Checking again also finds one that was closed while idle.
const RECHECK: Duration = Duration::from_secs(1);

/// The scripts, in the order of [`SOURCES`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Script {
    Scan,
    Claim,
    Update,
}

// A full server must still settle what it has let in, and reap.
const SOURCES: [&str; 3] = [
    concat!("#!lua flags=allow-oom\n", include_str!("record.lua"), include_str!("scan.lua")),
    concat!(include_str!("record.lua"), include_str!("claim.lua")),
    concat!("#!lua flags=allow-oom\n", include_str!("record.lua"), include_str!("update.lua")),
];
/// A write that changes nothing.
const BARRIER: &str =
    "#!lua flags=allow-oom\nredis.call('ZADD', KEYS[1], 0, 'b') return redis.call('ZREM', KEYS[1], 'b')";

pub(super) struct Session {
    connection: MultiplexedConnection,
    hashes: [String; 3],
    standing: Standing,
    checked: Instant,
    waits: bool,
}

pub(super) async fn connect(info: &ConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT))
        .set_response_timeout(Some(SILENCE));
    let info = info.clone().set_tcp_settings(info.tcp_settings().clone().set_nodelay(true));
    Client::open(info)?.get_multiplexed_async_connection_with_config(&config).await
}

impl Session {
    /// Gives `open` back if it is still fit for use, and otherwise a new session.
    pub(super) async fn renew(
        open: Option<Self>,
        info: &ConnectionInfo,
        options: &RedisOptions,
    ) -> Result<Self, RedisSetupError> {
        let check = async |connection: &mut MultiplexedConnection| {
            let server = info.addr().to_string();
            let standing = settings::check(connection, &server, options).await?;
            if standing.is_primary { Ok(standing) } else { Err(RedisSetupError::Replica(server)) }
        };
        if let Some(mut session) = open {
            if session.checked.elapsed() < RECHECK {
                return Ok(session);
            }
            if let Ok(standing) = check(&mut session.connection).await {
                return Ok(Self { standing, checked: Instant::now(), ..session });
            }
        }
        let mut connection = connect(info).await?;
        let standing = check(&mut connection).await?;
        let mut load = Pipeline::new();
        for source in SOURCES {
            load.cmd("SCRIPT").arg("LOAD").arg(source);
        }
        let hashes = load.query_async(&mut connection).await?;
        Ok(Self { connection, hashes, standing, checked: Instant::now(), waits: !options.allow_lost_claims })
    }

    /// The start of a command that runs the script.
    pub(super) fn call(&self, script: Script) -> Cmd {
        let mut call = cmd("EVALSHA");
        call.arg(&self.hashes[script as usize]);
        call
    }

    /// Sends the commands once. Gives their replies, and whether this connection's writes are safe.
    pub(super) async fn send(
        &mut self,
        mut pipeline: Pipeline,
        wait: bool,
    ) -> Result<(Vec<Value>, Result<(), StoreError>), StoreError> {
        let (commands, replicas) = (pipeline.len(), self.standing.replicas);
        if wait && self.waits {
            // WAITAOF could ask after the replicas too, but they report their fsyncs only once a second.
            pipeline.cmd("WAITAOF").arg(1).arg(0).arg(WAIT_MILLIS);
            if replicas > 0 {
                pipeline.cmd("WAIT").arg(replicas).arg(WAIT_MILLIS);
            }
        }
        let replies = self.connection.send_packed_commands(&pipeline, 0, pipeline.len()).await;
        let mut replies = replies.map_err(StoreError::unknown)?;
        let safe = replies.drain(commands..).try_for_each(|reply| match reply {
            Value::Array(counts) if counts.first() == Some(&Value::Int(1)) => Ok(()),
            Value::Int(count) if count >= replicas as i64 => Ok(()),
            Value::Int(count) => {
                Err(StoreError::unknown(format!("only {count} of {replicas} replicas had the write in time")))
            }
            Value::ServerError(error) => Err(StoreError::unknown(error)),
            _ => Err(StoreError::unknown("the write did not reach the server's disk in time")),
        });
        Ok((replies, safe))
    }

    /// Waits until all that this connection has read is on the replicas.
    ///
    /// The server waits only for a connection's own writes, so this makes one, in a bucket that the server holds.
    /// The primary's disk needs no such help: under `appendfsync always` no reply leaves ahead of a write.
    pub(super) async fn cover_reads(&mut self, index: &str) -> Result<(), StoreError> {
        if self.standing.replicas == 0 {
            return Ok(());
        }
        let mut barrier = Pipeline::new();
        barrier.cmd("EVAL").arg(BARRIER).arg(1).arg(index);
        let (replies, safe) = self.send(barrier, true).await?;
        Value::Array(replies).extract_error().map_err(StoreError::unknown)?;
        safe
    }
}
