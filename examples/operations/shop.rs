//! The service's own routes.

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use onceward_server::{CallOutcome, Idempotency, InvalidSetting, Operation, Policy, StepError};
use serde::{Deserialize, Serialize};

use crate::provider::{Card, Charge, Provider};

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) order: String,
    pub(crate) cents: u64,
    #[serde(default)]
    pub(crate) card: Card,
}

pub(crate) fn routes(idempotency: &Idempotency, provider: Provider) -> Result<Router, InvalidSetting> {
    let observing = idempotency.layer_with(Policy::plain().observe_only())?;
    Ok(Router::new()
        .route("/payments", post(pay).layer(idempotency.layer_with(Policy::resumable())?))
        .route("/refunds", post(refund).layer(idempotency.layer()))
        .route("/reviews", post(StatusCode::CREATED).layer(observing))
        .with_state(provider))
}

async fn pay(
    op: Operation,
    State(provider): State<Provider>,
    Json(Order { order, cents, card }): Json<Order>,
) -> Result<(StatusCode, Json<Charge>), StepError> {
    op.foreign("screened").deduplicated(async |_| CallOutcome::Done("low risk".to_owned())).await?;
    let charge = op
        .foreign("charged")
        .at_most_once(async |call| provider.charge(call.key(), &order, cents, card).await)
        .await?;
    op.foreign("receipt_sent").deduplicated(async |_| CallOutcome::Done(())).await?;
    Ok((StatusCode::CREATED, Json(charge)))
}

/// A plain route that passes on its gateway's timeout, which proves nothing.
async fn refund(Json(order): Json<Order>) -> StatusCode {
    if order.card == Card::LosesAnswer { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::CREATED }
}
