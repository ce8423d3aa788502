//! One handler through every stage of a roll-out, in a server that drains on SIGTERM.
//!
//! ```sh
//! cargo run --example rollout -- --port 8080 --store memory --stage observe
//! curl -i localhost:8080/charges -H 'Authorization: Bearer acct_1' -H 'App-Version: 7' -d amount=5
//! ```

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use axum::middleware::map_request;
use axum::routing::post;
use clap::{Parser, ValueEnum};
use http::StatusCode;
use http::request::Parts;
use onceward_examples::{identity, server, stores};
use onceward_server::{Idempotency, Policy};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tower::BoxError;

/// The first version of the app that sends keys.
const KEYED_SINCE: u32 = 8;

#[derive(Parser)]
#[command(about = "A server at one stage of a roll-out")]
struct Options {
    #[arg(long)]
    port: u16,
    /// `memory` or a store's URL
    #[arg(long)]
    store: String,
    #[arg(long)]
    stage: Stage,
    /// How long a shutdown may take. Keep it below what the orchestrator allows.
    #[arg(long, default_value_t = 25_000)]
    grace_ms: u64,
    /// How long a charge takes
    #[arg(long, default_value_t = 200)]
    charge_ms: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    Observe,
    Optional,
    ByVersion,
    Required,
}

fn policy(stage: Stage) -> Policy {
    match stage {
        Stage::Observe => Policy::plain().observe_only(),
        Stage::Optional => Policy::plain().key_optional(),
        Stage::ByVersion => {
            Policy::plain().key_required_when(|request| app_version(request) >= Some(KEYED_SINCE))
        }
        Stage::Required => Policy::plain(),
    }
}

fn app_version(request: &Parts) -> Option<u32> {
    request.headers.get("app-version")?.to_str().ok()?.parse().ok()
}

async fn charge(takes: Duration, order: String) -> (StatusCode, String) {
    println!("charging {order:?}");
    tokio::time::sleep(takes).await;
    (StatusCode::CREATED, format!("ch_{:016x}", fastrand::u64(..)))
}

#[tokio::main]
async fn main() -> Result<ExitCode, BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let idempotency = Idempotency::new(stores::open(&options.store).await?, identity::scope());
    let takes = Duration::from_millis(options.charge_ms);
    let app = Router::new()
        .route("/charges", post(move |order| charge(takes, order)))
        .layer(idempotency.layer_with(policy(options.stage))?)
        .layer(map_request(identity::authenticate));

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await?;
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, app).with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());

    terminate.recv().await;
    drop(stop);
    let shutdown = async {
        // The server waits for open connections, and the drain for handlers whose callers have left.
        _ = server.await;
        idempotency.drain().await;
    };
    if tokio::time::timeout(Duration::from_millis(options.grace_ms), shutdown).await.is_err() {
        eprintln!("the grace period ended: the records of handlers that still run will park");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
