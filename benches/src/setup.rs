//! What a contender is made of.

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// What stands before the handler.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum App {
    Bare,
    Onceward,
    Cratestack,
    Autumn,
}

/// Where it keeps its records.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Store {
    Memory,
    Postgres,
    OneShard,
    Valkey,
}

impl Store {
    /// The stores that differ in kind.
    pub const KINDS: [Self; 3] = [Self::Memory, Self::Postgres, Self::Valkey];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "Memory",
            Self::Postgres => "PostgreSQL",
            Self::OneShard => "One shard",
            Self::Valkey => "Valkey",
        }
    }
}

#[derive(Debug, Clone, clap::Args, Serialize, Deserialize)]
pub struct Setup {
    pub app: App,
    pub store: Store,
    /// Installs a Prometheus recorder.
    #[arg(long)]
    pub metrics: bool,
    /// Encrypts records.
    #[arg(long)]
    pub sealed: bool,
    #[arg(skip)]
    pub retention: Option<Duration>,
    /// How long a request waits for one that is in progress.
    #[arg(skip)]
    pub patience: Option<Duration>,
    /// Serves `/rides`, which calls this URL, in the place of the other routes.
    #[arg(skip)]
    pub provider: Option<String>,
}

impl Setup {
    pub const BARE: Self = Self::new(App::Bare, Store::Memory);
    pub const MEMORY: Self = Self::onceward(Store::Memory);
    pub const POSTGRES: Self = Self::onceward(Store::Postgres);
    pub const CRATESTACK: Self = Self::new(App::Cratestack, Store::Postgres);
    pub const AUTUMN: Self = Self::new(App::Autumn, Store::Memory);

    /// With default settings.
    pub const fn new(app: App, store: Store) -> Self {
        Self { app, store, metrics: false, sealed: false, retention: None, patience: None, provider: None }
    }

    pub const fn onceward(store: Store) -> Self {
        Self::new(App::Onceward, store)
    }
}
