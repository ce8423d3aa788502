//! The processes of a run. The callers and the servers use the library as any program would.

mod caller;
mod handlers;
mod journal;
mod provider;
mod sabotage;
mod server;
mod workload;

use std::path::PathBuf;

pub(crate) use handlers::TABLES;
use serde::{Deserialize, Serialize};
use tower::BoxError;
pub(crate) use workload::CALLERS;

use crate::Settings;

/// The header by which a server's ledger of requests tells a retry from a copy.
const ATTEMPT: &str = "soak-attempt";

/// All that one process is told.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) settings: Settings,
    pub(crate) folder: PathBuf,
    /// Its number among the actors of its role.
    pub(crate) number: u64,
    pub(crate) role: Role,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Role {
    Caller { api: String },
    Server { port: u16, database: String, provider: String },
    Provider { port: u16 },
}

pub(crate) async fn act(part: Part) -> Result<(), BoxError> {
    onceward_examples::server::log_to_stderr();
    match part.role.clone() {
        Role::Caller { api } => caller::run(part, &api).await,
        Role::Server { port, database, provider } => server::run(&part, port, &database, provider).await,
        Role::Provider { port } => provider::run(&part, port).await,
    }
}

/// The last segment of an operation's path is the number of its intent.
fn intent_in(path: &str) -> u64 {
    path.rsplit('/').next().and_then(|number| number.parse().ok()).expect("a path ends in an intent")
}
