//! Handlers as people write them. That each one compiles, as a `Send` handler, is most of the test.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::join_all;
use http::StatusCode;
use onceward_server::{CallOutcome, PgOperation, Policy, StepError};
use serde::{Deserialize, Serialize};
use sqlx::{Acquire, PgExecutor};
use tower::BoxError;

use crate::support::{Node, Notes, call, note, request};

struct App {
    provider: Box<dyn Provider>,
    fee: i64,
}

#[async_trait::async_trait]
trait Provider: Send + Sync {
    async fn pay(&self, key: &str, to: &str) -> CallOutcome<String> {
        if to == "nobody" { CallOutcome::NotDone } else { CallOutcome::Done(format!("{to}:{}", key.len())) }
    }
}

impl Provider for () {}

#[derive(Deserialize)]
struct Payout {
    amount: i64,
    to: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct TooSmall;

/// The usual catch-all of an axum service. It is no `std::error::Error`, so that everything can convert into it.
struct AppError(StatusCode, BoxError);

impl From<StepError> for AppError {
    fn from(error: StepError) -> Self {
        Self(StatusCode::BAD_REQUEST, error.into())
    }
}

impl From<sqlx::Error> for AppError {
    fn from(error: sqlx::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.into())
    }
}

impl From<TooSmall> for AppError {
    fn from(_: TooSmall) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, "too small".into())
    }
}

impl From<AppError> for BoxError {
    fn from(error: AppError) -> Self {
        error.1
    }
}

impl IntoResponse for AppError {
    fn into_response(self) -> Response {
        (self.0, self.1.to_string()).into_response()
    }
}

async fn count(executor: impl PgExecutor<'_>) -> Result<i64, AppError> {
    Ok(sqlx::query_scalar("select count(*) from notes").fetch_one(executor).await?)
}

async fn pay_out(
    mut op: PgOperation,
    State(app): State<Arc<App>>,
    Json(payout): Json<Payout>,
) -> Result<Response, AppError> {
    let net = op
        .atomic("booked", async |tx| {
            if payout.amount <= app.fee {
                return Ok(Err(TooSmall));
            }
            for name in &payout.to {
                sqlx::query("insert into notes values ($1)").bind(name).execute(&mut *tx).await?;
            }
            let mut savepoint = tx.begin().await?;
            note(&mut savepoint, "undone").await?;
            savepoint.rollback().await?;
            Ok::<_, sqlx::Error>(Ok(payout.amount - app.fee))
        })
        .await??;
    let booked = op.atomic("counted", async |tx| count(tx).await).await?;

    let (fee, tax) = tokio::join!(
        op.foreign("fee").deduplicated(async |call| app.provider.pay(call.key(), "us").await),
        op.foreign("tax").at_most_once(async |call| app.provider.pay(call.key(), "state").await),
    );
    let mut paid = vec![fee?, tax?];
    let transfers = payout.to.iter().map(|name| {
        op.foreign(format!("paid {name}")).deduplicated(async |call| app.provider.pay(call.key(), name).await)
    });
    for transfer in join_all(transfers).await {
        paid.push(transfer?);
    }

    let respond = op.finish(async |tx| {
        let rows = count(&mut *tx).await?;
        Ok::<_, AppError>((StatusCode::CREATED, Json((net, booked, rows, paid))))
    });
    Ok(respond.await?)
}

#[tokio::test]
async fn borrowed_state_joins_savepoints_and_an_error_type_of_its_own() {
    let node = Node::on(Notes::new().await.store);
    let routes = Router::new()
        .route("/", post(pay_out))
        .layer(node.idempotency.layer_with(Policy::resumable()).unwrap())
        .with_state(Arc::new(App { provider: Box::new(()), fee: 10 }));
    let pay = |key, body| call(&routes, request("/", key).header("content-type", "application/json"), body);

    let paid = pay("a", r#"{"amount": 50, "to": ["bo", "cy"]}"#).await;
    assert_eq!(paid.body, r#"[40,2,2,["us:36","state:36","bo:36","cy:36"]]"#);
    assert_eq!(pay("b", r#"{"amount": 5, "to": []}"#).await.gist(), "422 final");
    // The handler turns a failed step into a 400, which would tell the caller that nothing was paid.
    assert_eq!(pay("c", r#"{"amount": 50, "to": ["nobody"]}"#).await.gist(), "503 attempt-failed pending");
}
