//! The service. Its handler knows nothing of keys, and would charge an invoice as often as it is asked to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::post;
use axum::{Json, Router};
use onceward_examples::identity::{authenticate, scope};
use onceward_server::{Idempotency, MemoryStore};
use serde_json::{Value, json};

type Charges = State<Arc<AtomicU64>>;

pub(crate) fn app() -> Router {
    Router::new()
        .route("/charges", post(charge).get(async |charges: Charges| format!("{}\n", charges.load(Relaxed))))
        .with_state(Arc::default())
        .layer(Idempotency::new(MemoryStore::new(), scope()).layer())
        .layer(map_request(authenticate))
}

async fn charge(charges: Charges, Json(invoice): Json<Value>) -> (StatusCode, Json<Value>) {
    let id = format!("ch_{}", charges.fetch_add(1, Relaxed));
    (StatusCode::CREATED, Json(json!({ "id": id, "invoice": invoice["invoice"] })))
}
