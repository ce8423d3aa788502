//! A write, a call and a write: as steps, and the same without the library.

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use onceward_server::{Call, CallOutcome, PgOperation, StepError};
use serde::Deserialize;
use sqlx::{PgExecutor, PgPool};

#[derive(Clone)]
struct Rides {
    pool: PgPool,
    http: reqwest::Client,
    provider: reqwest::Url,
}

#[derive(Deserialize)]
struct NewRide {
    amount: i64,
}

pub(super) async fn routes(pool: PgPool, provider: reqwest::Url, with_steps: bool) -> Result<Router> {
    sqlx::query("create table rides (id bigserial primary key, amount bigint, charge text)")
        .execute(&pool)
        .await?;
    let handler = if with_steps { post(stepped) } else { post(plain) };
    Ok(Router::new().route("/rides", handler).with_state(Rides {
        pool,
        http: reqwest::Client::new(),
        provider,
    }))
}

async fn stepped(
    State(rides): State<Rides>,
    mut op: PgOperation,
    Json(new): Json<NewRide>,
) -> Result<Response, StepError> {
    let id = op.atomic("ride_created", async |tx| insert(tx, &new).await).await?;
    let send =
        async |call: Call| charge(&rides, call.key()).await.map_or(CallOutcome::Lost, CallOutcome::Done);
    let charge = op.foreign("charge_created").deduplicated(send).await?;
    op.finish(async |tx| attach(tx, id, charge).await).await
}

async fn plain(
    State(rides): State<Rides>,
    Json(new): Json<NewRide>,
) -> Result<(StatusCode, String), StatusCode> {
    let work = async {
        let id = insert(&rides.pool, &new).await?;
        let charge = charge(&rides, &id.to_string()).await?;
        anyhow::Ok(attach(&rides.pool, id, charge).await?)
    };
    work.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn insert(database: impl PgExecutor<'_>, new: &NewRide) -> sqlx::Result<i64> {
    sqlx::query_scalar("insert into rides (amount) values ($1) returning id")
        .bind(new.amount)
        .fetch_one(database)
        .await
}

async fn charge(rides: &Rides, key: &str) -> reqwest::Result<String> {
    rides
        .http
        .post(rides.provider.clone())
        .header("idempotency-key", key)
        .send()
        .await?
        .error_for_status()?
        .text()
        .await
}

async fn attach(
    database: impl PgExecutor<'_>,
    id: i64,
    charge: String,
) -> sqlx::Result<(StatusCode, String)> {
    sqlx::query("update rides set charge = $2 where id = $1")
        .bind(id)
        .bind(&charge)
        .execute(database)
        .await?;
    Ok((StatusCode::CREATED, charge))
}
