//! The service: one route that charges, and a ledger that knows nothing of keys.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use onceward_server::header::{PROBLEM, REPLAYED};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Payment {
    pub(crate) invoice: usize,
    pub(crate) amount: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// The charge's line in the ledger.
    pub(crate) line: usize,
}

#[derive(Default)]
pub(crate) struct Bank {
    /// The invoice of each charge, in order.
    pub(crate) ledger: Mutex<Vec<usize>>,
    pub(crate) replays: AtomicUsize,
    pub(crate) conflicts: AtomicUsize,
}

pub(crate) fn routes(bank: &Arc<Bank>) -> Router {
    Router::new().route("/charges", post(charge)).with_state(bank.clone())
}

async fn charge(State(bank): State<Arc<Bank>>, Json(payment): Json<Payment>) -> (StatusCode, Json<Receipt>) {
    let line = {
        let mut ledger = bank.ledger.lock().expect("no holder panics");
        ledger.push(payment.invoice);
        ledger.len() - 1
    };
    // A card network takes a moment, which gives a duplicate the time to overlap.
    tokio::time::sleep(Duration::from_millis(20)).await;
    (StatusCode::CREATED, Json(Receipt { line }))
}

/// Counts what the layer answered without the handler.
pub(crate) async fn observe(State(bank): State<Arc<Bank>>, response: Response) -> Response {
    let headers = response.headers();
    bank.replays.fetch_add(headers.contains_key(REPLAYED).into(), Relaxed);
    bank.conflicts.fetch_add(headers.get(PROBLEM).is_some_and(|code| code == "in-progress").into(), Relaxed);
    response
}
