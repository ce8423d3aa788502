//! Adds shards to a sharded PostgreSQL store, or spreads a plain one. Stop the nodes first.
//!
//!     add_shards --by key postgres://old-0/app postgres://old-1/app postgres://new-2/app
//!
//! If it is interrupted, run it again with the same arguments.

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use onceward_examples::errors::with_causes;
use onceward_server::store::{ShardBy, ShardedStore};
use sqlx::PgPool;
use tower::BoxError;

#[derive(Parser)]
#[command(about = "Adds shards to a PostgreSQL store, during a pause in writes")]
struct Arguments {
    /// What the store is sharded by.
    #[arg(long)]
    by: By,
    /// With `--by scope`: your own tables have been moved too, so nodes may start.
    #[arg(long)]
    tenants_moved: bool,
    /// The present shards in their order, and then the new, empty databases.
    #[arg(required = true)]
    urls: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Key,
    Scope,
}

async fn add_shards(Arguments { by, tenants_moved, urls }: Arguments) -> Result<(), BoxError> {
    let pools = urls.iter().map(|url| PgPool::connect_lazy(url)).collect::<Result<Vec<_>, _>>()?;
    let options = ShardedStore::options(if by == By::Key { ShardBy::Key } else { ShardBy::Scope });
    let growth = options.add_shards(pools).await?;
    println!("Moved {} records.", growth.moved());

    if by == By::Scope && !tenants_moved {
        // Your own program would go through its tenants here, and move those that `growth.moves` names.
        println!("Now move your tenants' own rows, and run this again with --tenants-moved.");
        return Ok(());
    }
    growth.finish().await?;
    println!("Start the nodes with all {} shards.", urls.len());
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = add_shards(Arguments::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("{}", with_causes(&*error));
    ExitCode::FAILURE
}
