//! The layer on hyper and tower alone.
//!
//! ```sh
//! cargo run --example plain_hyper -- --port 8080
//! curl -i localhost:8080 -H 'Idempotency-Key: k1' -d 5
//! ```

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use clap::Parser;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use onceward_server::{Body, Idempotency, Mark, MemoryStore, Scope};
use tokio::net::TcpListener;
use tower::{BoxError, ServiceBuilder};

static CHARGES: AtomicU64 = AtomicU64::new(0);

#[derive(Parser)]
#[command(about = "The idempotency layer without axum")]
struct Options {
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // This server has one caller. With more, authenticate first and use `Scope::from_extension`.
    let idempotency = Idempotency::new(MemoryStore::new(), Scope::global());
    let service = ServiceBuilder::new().layer(idempotency.layer()).service_fn(charge);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, Options::parse().port)).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// The layer has read the request's body to fingerprint it, so the handler gets the layer's body type.
async fn charge(request: Request<Body<Incoming>>) -> Result<Response<String>, BoxError> {
    let body = request.into_body().collect().await?.to_bytes();
    let Ok(amount) = String::from_utf8_lossy(&body).trim().parse::<u64>() else {
        let refusal =
            Response::builder().status(StatusCode::BAD_REQUEST).body("send a whole amount\n".into())?;
        return Ok(Mark::NotDone.on(refusal));
    };
    Ok(Response::new(format!("ch_{} for {amount}\n", CHARGES.fetch_add(1, SeqCst) + 1)))
}
