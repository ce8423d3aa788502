//! A mock payment provider, for trying the `rides` example. `GET /charges` lists what it has charged.

use std::time::Duration;

use clap::Parser;
use onceward_examples::provider::MockProvider;
use onceward_examples::server;

#[derive(Parser)]
#[command(about = "A mock payment provider")]
struct Options {
    #[arg(long)]
    port: u16,
    /// Charges again when a key is repeated
    #[arg(long)]
    no_deduplication: bool,
    /// How long it takes between charging and answering
    #[arg(long, default_value_t = 0)]
    latency_ms: u64,
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let options = Options::parse();
    let provider = MockProvider::new(!options.no_deduplication);
    provider.set_latency(Duration::from_millis(options.latency_ms));
    server::serve(options.port, provider.router()).await
}
