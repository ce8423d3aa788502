use redis::RedisError;

/// Why a Redis or Valkey server cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RedisSetupError {
    /// A setting lets the server forget a key.
    #[error(
        "{server} {risk}: set `{setting} {needed}` (it is `{found}`), or accept that with `RedisOptions::{opt_out}`"
    )]
    #[non_exhaustive]
    Unsafe {
        /// The server's address.
        server: String,
        /// What can happen.
        risk: &'static str,
        /// The setting to change.
        setting: &'static str,
        /// Its present value.
        found: String,
        /// The value that it needs.
        needed: &'static str,
        /// The option that accepts the risk.
        opt_out: &'static str,
    },
    /// The server does not show its settings, as managed ones often do not.
    #[error(
        "{server} refuses CONFIG GET, so nothing shows that it keeps an acknowledged claim: \
         allow that command, or accept the risk with `RedisOptions::allow_lost_claims`"
    )]
    Unverifiable {
        /// The server's address.
        server: String,
        /// Its refusal.
        source: RedisError,
    },
    /// The server lacks commands that the store needs.
    #[error("{0} is too old: the store needs Redis 7.2 or any Valkey")]
    TooOld(String),
    /// The server is a replica, whose reads may be stale.
    #[error("{0} is a replica: connect to the primary")]
    Replica(String),
    /// The records are in a format that this release does not know.
    #[error("the key `onceward:format` holds `{0}`, and this release knows only version 1: upgrade onceward")]
    Format(String),
    /// Several addresses were given, and they are not nodes of a cluster.
    #[error("{0} is not part of a cluster: give only the primary's address")]
    NotACluster(String),
    /// No address was given.
    #[error("the store needs the address of at least one server")]
    NoAddress,
    /// An address is malformed, or a server did not answer or refused a command.
    #[error("could not use the server")]
    Server(#[from] RedisError),
}
