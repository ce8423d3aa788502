//! The empty database or Valkey server that one contender gets.

use onceward_harness::{Database, Postgres, Valkey};

use crate::setup::Store;

pub enum Storage<'a> {
    Memory,
    Postgres(&'a Postgres, Database),
    Valkey(Box<Valkey>),
}

impl<'a> Storage<'a> {
    pub fn new(store: Store, cluster: &'a Postgres) -> Self {
        match store {
            Store::Memory => Self::Memory,
            Store::Postgres | Store::OneShard => Self::Postgres(cluster, cluster.database()),
            Store::Valkey => Self::Valkey(Valkey::start().into()),
        }
    }

    /// Empty for memory.
    pub fn url(&self) -> String {
        match self {
            Self::Memory => String::new(),
            Self::Postgres(_, database) => database.url(),
            Self::Valkey(valkey) => valkey.url(),
        }
    }

    /// The process that, with its children, does the store's work.
    pub fn process_id(&self) -> Option<u32> {
        match self {
            Self::Memory => None,
            Self::Postgres(cluster, _) => Some(cluster.process().id()),
            Self::Valkey(valkey) => Some(valkey.process().id()),
        }
    }

    pub fn database(&self) -> Option<&Database> {
        if let Self::Postgres(_, database) = self { Some(database) } else { None }
    }
}

impl Drop for Storage<'_> {
    // Otherwise the next contender would pay for this one's vacuum.
    fn drop(&mut self) {
        if let Self::Postgres(cluster, database) = self {
            cluster.sql(&format!("drop database {} with (force)", database.name()));
        }
    }
}
