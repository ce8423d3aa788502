//! A ride that is inserted, charged and updated exactly once, wherever its server is killed.
//!
//! ```sh
//! cargo run --example provider -- --port 9090 &
//! cargo run --example rides -- --port 8080 --store postgres://localhost/rides --provider http://127.0.0.1:9090
//! curl -i localhost:8080/rides -H 'Authorization: Bearer acct_1' -H 'Idempotency-Key: k1' \
//!     --json '{"reference": "r1", "amount": 2000}'
//! curl localhost:8080/operations/k1 -H 'Authorization: Bearer acct_1'
//! ```
//!
//! `reference` has no unique constraint: only the steps prevent a second row. `docs/steps.md` walks through it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::middleware::map_request;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use clap::{Parser, ValueEnum};
use http::StatusCode;
use onceward_examples::identity::{self, Account};
use onceward_examples::provider::{Charge, Order, ProviderClient};
use onceward_examples::server;
use onceward_server::{Call, Idempotency, PgOperation, Policy, PostgresStore, StepError};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};
use tower::BoxError;

/// The lock lets several nodes start at once.
const SCHEMA: &str = "
    select pg_advisory_xact_lock(hashtext('rides'));
    create table if not exists rides (
        id bigint generated always as identity primary key,
        account text not null,
        reference text not null,
        amount bigint not null,
        charge_id text
    );
    create index if not exists rides_by_reference on rides using hash (reference)";

#[derive(Parser)]
#[command(about = "Books rides, and charges each of them once")]
struct Options {
    #[arg(long)]
    port: u16,
    /// A postgres:// URL, for the rides and their records
    #[arg(long)]
    store: String,
    /// The payment provider's URL
    #[arg(long)]
    provider: String,
    /// What the charge step does about a call that was lost
    #[arg(long, value_enum, default_value = "resend")]
    recovery: Recovery,
    #[arg(long)]
    lease_ms: Option<u64>,
    #[arg(long, default_value_t = 30_000)]
    call_timeout_ms: u64,
    /// Runs the completer, which looks this often for operations that have been idle this long
    #[arg(long)]
    completer_ms: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Recovery {
    /// The provider deduplicates by key
    Resend,
    /// The provider can be asked about a key
    Ask,
    /// The provider does neither
    Park,
}

struct App {
    pool: PgPool,
    provider: ProviderClient,
    recovery: Recovery,
    call_timeout: Duration,
}

#[derive(Serialize)]
struct Ride {
    id: i64,
    reference: String,
    amount: i64,
    charge_id: Option<String>,
}

async fn create_ride(
    mut op: PgOperation,
    State(app): State<Arc<App>>,
    Extension(account): Extension<Account>,
    Json(order): Json<Order>,
) -> Result<Response, StepError> {
    // What no retry can change is refused before the first step. An error inside one means "try again".
    if order.reference.contains('\0') {
        return Ok((StatusCode::UNPROCESSABLE_ENTITY, "a reference cannot hold a NUL").into_response());
    }
    let id = op.atomic("ride_created", async |tx| insert_ride(tx, &account, &order).await).await?;
    let charge = charge_ride(&op, &app, &order).await?;
    op.finish(async |tx| attach_charge(tx, id, order, charge).await).await
}

/// A real service has the one arm that its provider allows.
async fn charge_ride(op: &PgOperation, app: &App, order: &Order) -> Result<Charge, StepError> {
    let step = op.foreign("charge_created").timeout(app.call_timeout);
    let send = async |call: Call| app.provider.charge(call.key(), order).await;
    let ask = async |call: Call| app.provider.find(call.key()).await;
    match app.recovery {
        Recovery::Resend => step.deduplicated(send).await,
        Recovery::Ask => step.queryable(app.call_timeout, send, ask).await,
        Recovery::Park => step.at_most_once(send).await,
    }
}

async fn insert_ride(tx: &mut PgConnection, account: &Account, order: &Order) -> sqlx::Result<i64> {
    sqlx::query_scalar("insert into rides (account, reference, amount) values ($1, $2, $3) returning id")
        .bind(&account.0)
        .bind(&order.reference)
        .bind(order.amount)
        .fetch_one(tx)
        .await
}

async fn attach_charge(
    tx: &mut PgConnection,
    id: i64,
    order: Order,
    charge: Charge,
) -> sqlx::Result<Response> {
    let Charge::Approved(charge_id) = charge else {
        let body = serde_json::json!({ "error": "the charge was declined" });
        return Ok((StatusCode::PAYMENT_REQUIRED, Json(body)).into_response());
    };
    sqlx::query("update rides set charge_id = $2 where id = $1")
        .bind(id)
        .bind(&charge_id)
        .execute(tx)
        .await?;
    let ride = Ride { id, reference: order.reference, amount: order.amount, charge_id: Some(charge_id) };
    Ok((StatusCode::CREATED, Json(ride)).into_response())
}

#[derive(Deserialize)]
struct Filter {
    reference: String,
}

async fn list_rides(
    State(app): State<Arc<App>>,
    account: Option<Extension<Account>>,
    Query(Filter { reference }): Query<Filter>,
) -> Result<Json<Vec<Ride>>, StatusCode> {
    let account = account.ok_or(StatusCode::UNAUTHORIZED)?;
    let select = "select id, amount, charge_id from rides where account = $1 and reference = $2 order by id";
    let rows = sqlx::query_as(select).bind(&account.0.0).bind(&reference).fetch_all(&app.pool).await;
    let ride = |(id, amount, charge_id)| Ride { id, reference: reference.clone(), amount, charge_id };
    Ok(Json(rows.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?.into_iter().map(ride).collect()))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let pool = PgPool::connect(&options.store).await?;
    sqlx::raw_sql(SCHEMA).execute(&pool).await?;

    let mut idempotency = Idempotency::builder(PostgresStore::new(pool.clone()).await?, identity::scope());
    if let Some(lease) = options.lease_ms {
        idempotency = idempotency.lease(Duration::from_millis(lease));
    }
    let idempotency = idempotency.build()?;
    let app = App {
        pool,
        provider: ProviderClient::new(&options.provider)?,
        recovery: options.recovery,
        call_timeout: Duration::from_millis(options.call_timeout_ms),
    };
    let routes = Router::new()
        .route("/rides", post(create_ride).get(list_rides))
        .route_layer(idempotency.layer_with(Policy::resumable())?)
        .nest("/operations", idempotency.status_routes())
        .with_state(Arc::new(app));

    if let Some(pace) = options.completer_ms.map(Duration::from_millis) {
        let restore = async |account| Some(Account(account));
        idempotency.completer(routes.clone(), restore).every(pace).idle(pace).spawn()?;
    }
    Ok(server::serve(options.port, routes.layer(map_request(identity::authenticate))).await?)
}
