//! Receives signed webhooks, and credits each payment once, however often its event is delivered.
//!
//! ```sh
//! export WEBHOOK_SECRET=whsec_...    # from the sender
//! cargo run --example webhook -- --port 8080 --database "$DATABASE_URL"
//! ```
//!
//! Point a sender that follows Standard Webhooks at `/webhooks`. An event looks like
//! `{"type": "payment.succeeded", "data": {"account": "acct_1", "amount": 5}}`.

mod signature;

use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use clap::Parser;
use http::StatusCode;
use onceward_examples::server;
use onceward_server::{Idempotency, PgOperation, Policy, PostgresStore, Scope, StepError};
use serde::Deserialize;
use signature::{Secret, Sender};
use sqlx::PgPool;
use tower::BoxError;

const SCHEMA: &str = "
    select pg_advisory_xact_lock(hashtext('credits'));
    create table if not exists credits (account text not null, amount bigint not null)";

#[derive(Parser)]
#[command(about = "Receives webhooks that are signed with $WEBHOOK_SECRET")]
struct Options {
    #[arg(long)]
    port: u16,
    /// A postgres:// URL
    #[arg(long)]
    database: String,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "payment.succeeded")]
    Paid { data: Payment },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Payment {
    account: String,
    amount: i64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let secret = Secret::parse(&std::env::var("WEBHOOK_SECRET").map_err(|_| "set WEBHOOK_SECRET")?)?;
    let pool = PgPool::connect(&options.database).await?;
    sqlx::raw_sql(SCHEMA).execute(&pool).await?;
    let scope = Scope::from_extension(|sender: &Sender| sender.0);
    let idempotency = Idempotency::new(PostgresStore::new(pool).await?, scope);

    // The later layer is the outer one: an unsigned request can neither claim an event's id nor get its replay.
    let app = Router::new()
        .route("/webhooks", post(receive))
        .route_layer(idempotency.layer_with(Policy::webhook())?)
        .route_layer(from_fn_with_state(secret, signature::verify));
    Ok(server::serve(options.port, app).await?)
}

async fn receive(op: PgOperation, Json(event): Json<Event>) -> Result<Response, StepError> {
    // Only a 2xx stops the sender, so an event of no interest gets one too.
    let Event::Paid { data } = event else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    let credit = sqlx::query("insert into credits values ($1, $2)").bind(data.account).bind(data.amount);
    op.finish(async |tx| credit.execute(tx).await.map(|_| StatusCode::NO_CONTENT)).await
}
