//! Takes the waits between attempts from the `backoff` crate. Any iterator of durations will do.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;
use onceward_client::{BoxError, Client, MemoryJournal};

/// Called for each request that needs a retry.
fn waits() -> impl Iterator<Item = Duration> {
    let mut backoff = ExponentialBackoffBuilder::new()
        .with_initial_interval(Duration::from_millis(20))
        .with_multiplier(3.0)
        .with_randomization_factor(0.25)
        .build();
    std::iter::from_fn(move || backoff.next_backoff())
        .inspect(|wait| println!("waiting {} ms", wait.as_millis()))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let client = Client::builder(start_busy_server().await?, MemoryJournal::new()).schedule(waits).build()?;
    let response = client.post("/charges").body("amount=2000").send().await?;
    println!("{}", response.status());
    Ok(())
}

/// Turns the first three requests away.
async fn start_busy_server() -> std::io::Result<String> {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    let charge = async || match REQUESTS.fetch_add(1, Relaxed) {
        ..3 => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::CREATED,
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/charges", post(charge))).into_future());
    Ok(url)
}
