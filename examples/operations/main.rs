//! A payments service on a bad night, with its console and its metrics.
//!
//! ```sh
//! cargo run --example operations    # then open http://localhost:8080/console
//! ```
//!
//! Callers pay through a network that drops and doubles requests, and the provider loses a few calls, whose payments
//! park. Open one, look its derived key up at `/provider/charges/KEY`, and resolve it. Its caller is still retrying,
//! and prints the answer that it then gets.

mod audit;
mod provider;
mod shop;
mod signals;
mod traffic;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::middleware::{from_fn, map_request};
use clap::Parser;
use onceward_examples::identity::{self, Account};
use onceward_examples::{server, stores};
use onceward_server::{Console, Idempotency, Operator};
use tower::BoxError;

use crate::provider::Provider;

#[derive(Parser)]
#[command(about = "Serves the console over live traffic with injected faults")]
struct Options {
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// `memory`, or a store's URL
    #[arg(long, default_value = "memory")]
    store: String,
    /// Requests a second from the built-in callers; 0 for none
    #[arg(long, default_value_t = 40)]
    rate: u16,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let metrics = signals::install()?;
    let idempotency = Idempotency::builder(stores::open(&options.store).await?, identity::scope())
        .namespace("payments")
        .reaper_interval(Duration::from_secs(1))
        .build()?;

    let provider = Provider::default();
    let shop = shop::routes(&idempotency, provider.clone())?;
    idempotency.completer(shop.clone(), async |scope| Some(Account(scope))).spawn()?;
    tokio::spawn(audit::run(idempotency.clone(), provider.clone()));

    // This server listens on loopback only. A real authorizer looks at the request's session.
    let anyone =
        async |_| Ok::<_, Infallible>(Operator::new("on-call").may_resolve(true).may_read_bodies(true));
    let console = Console::new(&idempotency, anyone).sample_every(Duration::from_secs(2))?;

    let app = shop
        .layer(map_request(identity::authenticate))
        .layer(from_fn(signals::count_request))
        .nest_service("/console", console.router())
        .nest("/provider", provider.routes())
        .merge(metrics);
    if options.rate > 0 {
        traffic::start((Ipv4Addr::LOCALHOST, options.port).into(), options.rate)?;
    }
    println!("The console is at http://localhost:{}/console", options.port);
    Ok(server::serve(options.port, app).await?)
}
