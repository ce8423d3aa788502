//! The layer among tower-http's tracing, CORS, compression and timeout, and authentication, with a clean shutdown.
//!
//! ```sh
//! cargo run --example middleware -- --port 8080
//! curl -i localhost:8080/charges -H 'Authorization: Bearer acct_1' -H 'Idempotency-Key: k1' --json '{"amount": 5}'
//! ```
//!
//! A replay skips everything inside the idempotency layer, so all the others stand outside it.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::map_request;
use axum::routing::post;
use axum::{Json, Router};
use clap::Parser;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use onceward_examples::identity::{self, Account};
use onceward_examples::server;
use onceward_server::{Idempotency, MemoryStore, header};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tower::{BoxError, ServiceBuilder};
use tower_http::compression::CompressionLayer;
use tower_http::cors::CorsLayer;
use tower_http::timeout::TimeoutLayer;
use tower_http::trace::TraceLayer;

static CHARGES: AtomicU64 = AtomicU64::new(0);

#[derive(Parser)]
#[command(about = "The idempotency layer among other middleware")]
struct Options {
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// When a caller is answered 408. The charge goes on, and a retry gets its result.
    #[arg(long, default_value_t = 30_000)]
    timeout_ms: u64,
    /// How long a charge takes
    #[arg(long, default_value_t = 0)]
    bank_ms: u64,
}

#[derive(Deserialize)]
struct NewCharge {
    amount: u64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let idempotency = Idempotency::new(MemoryStore::new(), identity::scope());
    let cors = CorsLayer::new()
        .allow_origin(["https://shop.example", "https://admin.example"].map(HeaderValue::from_static))
        .allow_methods([Method::POST])
        .allow_headers([[AUTHORIZATION, CONTENT_TYPE], header::CORS_ALLOW].concat())
        .expose_headers(header::CORS_EXPOSE);

    // In a `ServiceBuilder`, the first layer is the outermost.
    let middleware = ServiceBuilder::new()
        .layer(TraceLayer::new_for_http())
        // Outside authentication, since a preflight has no credentials and a browser must be able to read a 401.
        .layer(cors)
        // The stored body is plain, and each retry gets the encoding that it asks for.
        .layer(CompressionLayer::new())
        // Here it ends the caller's wait. Inside, it would cancel a charge halfway.
        .layer(TimeoutLayer::with_status_code(
            StatusCode::REQUEST_TIMEOUT,
            Duration::from_millis(options.timeout_ms),
        ))
        // Sets the scope, and keeps a stored response from a caller who may no longer see it.
        .layer(map_request(identity::authenticate))
        .layer(map_request(require_account))
        .layer(idempotency.layer());
    let app = Router::new()
        .route("/charges", post(charge))
        .layer(middleware)
        .with_state(Duration::from_millis(options.bank_ms));

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(async move { _ = terminate.recv().await }).await?;
    // The server has waited for its connections. This waits for handlers whose callers have left.
    tokio::time::timeout(Duration::from_secs(25), idempotency.drain()).await?;
    Ok(())
}

async fn require_account(request: Request) -> Result<Request, StatusCode> {
    if request.extensions().get::<Account>().is_some() { Ok(request) } else { Err(StatusCode::UNAUTHORIZED) }
}

async fn charge(State(bank): State<Duration>, Json(new): Json<NewCharge>) -> (StatusCode, Json<Value>) {
    tokio::time::sleep(bank).await;
    let id = format!("ch_{}", CHARGES.fetch_add(1, SeqCst) + 1);
    eprintln!("charged {id}");
    (StatusCode::CREATED, Json(json!({ "id": id, "amount": new.amount, "status": "succeeded" })))
}
