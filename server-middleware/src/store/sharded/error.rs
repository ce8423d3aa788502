use onceward_storage::postgres::SchemaError;

/// Why a list of shards cannot be used. Shards are numbered from 0, in the order of the list.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ShardError {
    /// The list is empty or too long.
    #[error("the list of shards must hold 1 to 65,535 databases, and it holds {0}")]
    Length(usize),
    /// A database cannot be reached or prepared.
    #[error("shard {shard} cannot be used")]
    Database {
        /// Its number.
        shard: usize,
        /// What went wrong.
        source: SchemaError,
    },
    /// A database records another place than the list gives it.
    #[error(
        "the list makes a database {listed}, but it is {recorded}: restore the list, \
         and grow it only with `ShardedOptions::add_shards`"
    )]
    Misplaced {
        /// What the list says.
        listed: String,
        /// What the database says.
        recorded: String,
    },
    /// A database that was to become a shard has records, which would be forgotten.
    #[error(
        "shard {0} already holds records of an unsharded store: put it first in the list, \
         and spread them with `ShardedOptions::add_shards`"
    )]
    NotEmpty(usize),
    /// Adding shards has begun and has not finished.
    #[error(
        "shards are being added: finish `ShardedOptions::add_shards`, with all {0}, before starting nodes"
    )]
    Growing(usize),
    /// Shards cannot be added yet, because handlers still hold leases.
    #[error("requests are still running on shard {0}: stop the nodes, and wait one lease")]
    Busy(usize),
}

impl ShardError {
    pub(super) fn at<E: Into<SchemaError>>(shard: usize) -> impl Fn(E) -> Self {
        move |error| Self::Database { shard, source: error.into() }
    }

    /// Whether the server is down or out of reach, as opposed to wrongly set up.
    pub(super) fn is_outage(&self) -> bool {
        match self {
            Self::Database { source: SchemaError::Database(sqlx::Error::Database(error)), .. } => {
                error.code().is_some_and(|code| code.starts_with("57P") || code.starts_with("08"))
            }
            Self::Database { source: SchemaError::Database(error), .. } => {
                matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
            }
            _ => false,
        }
    }
}
