//! Plants each kind of drift between a shop and its payment provider, and finds it.
//!
//! ```sh
//! cargo run --example reconcile
//! ```
//!
//! It also resolves a parked payment that the provider's report proves. `docs/reconciliation.md` has the rules.

use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::stream;
use http::StatusCode;
use onceward_examples::provider::{self, Entry, MockProvider, Order, ProviderClient};
use onceward_server::reconcile::{Charge, Money, Payment, Proof, Reconciliation};
use onceward_server::{
    Idempotency, Inspection, MemoryStore, Operation, Policy, Resolution, Scope, StepError,
};
use serde::{Deserialize, Serialize};
use tower::{BoxError, ServiceExt};

/// The charge step's output. It holds all that the provider's report is checked against.
#[derive(Serialize, Deserialize)]
struct Receipt {
    order: Order,
    charge: provider::Charge,
}

async fn pay(
    State(provider): State<ProviderClient>,
    op: Operation,
    Json(order): Json<Order>,
) -> Result<Json<Receipt>, StepError> {
    let call = async |call: onceward_server::Call| {
        provider.charge(call.key(), &order).await.map(|charge| Receipt { order: order.clone(), charge })
    };
    op.foreign("charge").at_most_once(call).await.map(Json)
}

/// Our side. A call that has no result has no receipt either, and is matched by its derived key alone.
fn payments(record: &Inspection) -> Result<[Payment; 1], BoxError> {
    let payment = Payment::step("charge");
    let Some(output) = record.steps.first().and_then(|step| step.output.as_ref()) else {
        return Ok([payment]);
    };
    let Receipt { order, charge } = serde_json::from_str(output)?;
    Ok([payment
        .with_intent(order.reference)
        .with_amount(Money::new(order.amount.try_into()?, "USD")?)
        .declined(charge == provider::Charge::Declined)])
}

/// Their side: one row of the settlement report.
fn charge(row: Entry, at: SystemTime) -> Result<Charge, BoxError> {
    let amount = Money::new(row.amount.try_into()?, "USD")?;
    Ok(Charge::new(row.id, amount, at).with_intent(row.reference).with_key(row.key))
}

/// Gives a parked step the receipt that it never got, so that the caller's retry goes on from there.
fn resolution(proof: Proof<'_>) -> Option<Resolution> {
    // A call that made no charge is left to a person: its record does not name the order, which may be paid by now.
    let charge = proof.charge?;
    let order =
        Order { reference: charge.intent.clone()?, amount: charge.amount.minor_units().try_into().ok()? };
    let receipt = Receipt { order, charge: provider::Charge::Approved(charge.id.clone()) };
    Resolution::step_done(proof.step?, receipt).ok()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (began, mock) = (SystemTime::now(), MockProvider::new(false));
    let client = ProviderClient::new(&mock.serve().await?)?;
    let idempotency = Idempotency::new(MemoryStore::new(), Scope::global());
    let layer = idempotency.layer_with(Policy::resumable())?;
    let shop = Router::new().route("/pay", post(pay)).layer(layer).with_state(client.clone());
    let report = plant_drift(&shop, &mock, &client).await?;

    let rows =
        report.into_iter().filter(|row| row.code == "approved").map(|row| charge(row, SystemTime::now()));
    let summary = Reconciliation::new(&idempotency, payments)
        .complete_for(began - Duration::from_secs(1)..SystemTime::now())
        // Both sides are on this machine's clock. Leave the default for a real provider.
        .margin(Duration::ZERO)
        .resolve_with(resolution)
        .run(stream::iter(rows), |finding| println!("{finding}"))
        .await?;
    println!("{} rows: {} agreed, {} resolved", summary.rows, summary.agreed, summary.resolved);
    println!("the parked order's retry gets {}", send(&shop, "k7", "order-parked").await?);
    Ok(())
}

/// Takes some orders, and gives the provider's report of them.
async fn plant_drift(
    shop: &Router,
    mock: &MockProvider,
    client: &ProviderClient,
) -> Result<Vec<Entry>, BoxError> {
    // A retry under its key is absorbed. One under a new key is not.
    for (key, reference) in [
        ("k1", "order-retried"),
        ("k1", "order-retried"),
        ("k2", "order-rekeyed"),
        ("k3", "order-rekeyed"),
        ("k4", "order-dropped"),
        ("k5", "order-altered"),
    ] {
        send(shop, key, reference).await?;
    }
    // Someone charges from the provider's dashboard.
    _ = client.charge("dashboard", &order("order-manual")).await;
    // Neither a decline nor a lost reply is drift.
    mock.set_code("declined");
    send(shop, "k6", "order-declined").await?;
    mock.set_code("approved");
    drop(mock.hold());
    send(shop, "k7", "order-parked").await?;

    let mut report = mock.ledger();
    report.retain(|row| row.reference != "order-dropped");
    report.iter_mut().filter(|row| row.reference == "order-altered").for_each(|row| row.amount *= 100);
    Ok(report)
}

fn order(reference: &str) -> Order {
    Order { reference: reference.into(), amount: 2000 }
}

async fn send(shop: &Router, key: &str, reference: &str) -> Result<StatusCode, BoxError> {
    let request =
        Request::post("/pay").header("idempotency-key", key).header("content-type", "application/json");
    let response =
        shop.clone().oneshot(request.body(Body::from(serde_json::to_vec(&order(reference))?))?).await?;
    let status = response.status();
    // The last byte comes once the record is settled.
    axum::body::to_bytes(response.into_body(), usize::MAX).await?;
    Ok(status)
}
