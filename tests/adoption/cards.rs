//! A card number goes through the pair and a handler's steps. Then everything that was written is searched for it.

use std::path::Path;

use axum::extract::State;
use axum::middleware::map_request;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use onceward_client::{Client, Error, SqliteJournal};
use onceward_examples::identity;
use onceward_server::{CallOutcome, Keyring, Operation, PgOperation, Policy, StepError};
use onceward_tests::backend::{Backend, holds};
use serde_json::{Value, json};

use crate::shop::Shop;
use crate::telemetry;

const CARD: &str = "4000056655665556";

async fn provider(order: &Value, up: bool) -> CallOutcome<Value> {
    if up { CallOutcome::Done(order.clone()) } else { CallOutcome::Lost }
}

async fn three_phases(
    mut op: PgOperation,
    State(up): State<bool>,
    Json(order): Json<Value>,
) -> Result<Response, StepError> {
    let order = op.atomic("created", async |_| Ok::<_, sqlx::Error>(order)).await?;
    let charge = op.foreign("charged").deduplicated(async |_| provider(&order, up).await).await?;
    op.finish(async |_| Ok::<_, sqlx::Error>(Json(charge))).await
}

async fn foreign_only(
    op: Operation,
    State(up): State<bool>,
    Json(order): Json<Value>,
) -> Result<Json<Value>, StepError> {
    let order = op.foreign("created").deduplicated(async |_| provider(&order, true).await).await?;
    op.foreign("charged").deduplicated(async |_| provider(&order, up).await).await.map(Json)
}

fn files(folder: &Path) -> Vec<u8> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { std::fs::read(path).unwrap() }).collect()
}

/// Finishes one payment and leaves one pending. Says whether the store, and the journal, hold the card.
async fn leaks(backend: Backend, keys: Option<Keyring>) -> (bool, bool) {
    let shop = Shop::new(&backend, |builder| {
        keys.clone().into_iter().fold(builder, |builder, keys| builder.seal(keys))
    });
    let handler = || if backend.valkey.is_some() { post(foreign_only) } else { post(three_phases) };
    let app = Router::new()
        .route("/up", handler().with_state(true))
        .route("/down", handler().with_state(false))
        .layer(shop.idempotency.layer_with(Policy::resumable()).unwrap())
        .layer(map_request(identity::authenticate));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());

    let folder = tempfile::tempdir().unwrap();
    let builder = Client::builder(url, SqliteJournal::open(folder.path().join("journal.db")).await.unwrap());
    let client = keys
        .into_iter()
        .fold(builder, |builder, keys| builder.seal(keys))
        .bearer_auth("acct_1")
        .attempts(2)
        .build()
        .unwrap();
    let pay = |path| {
        client.post(path).query(&[("card", CARD)]).operation(path).json(&json!({ "card": CARD })).send()
    };
    assert!(pay("/up").await.unwrap().text().contains(CARD));
    assert!(matches!(pay("/down").await, Err(Error::Unknown(_))));

    assert!(holds(&telemetry::log(), "a call was lost") && !holds(&telemetry::log(), CARD));
    let stored = match &backend.valkey {
        // Its append-only file holds every write that it ever took.
        Some(valkey) => files(Path::new(valkey.run("config get dir").lines().last().unwrap())),
        None => backend.databases[0].sql("set bytea_output = escape; table onceward_records").into(),
    };
    (holds(&stored, CARD), holds(&files(folder.path()), CARD))
}

async fn only_sealing_hides_it(backend: impl AsyncFn() -> Backend) {
    assert_eq!(leaks(backend().await, Some(Keyring::new(1, [7; 32]))).await, (false, false));
    assert_eq!(leaks(backend().await, None).await, (true, true));
}

#[tokio::test]
async fn on_postgres() {
    only_sealing_hides_it(async || Backend::postgres(1).await).await;
}

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs Valkey"]
async fn on_valkey() {
    only_sealing_hides_it(Backend::valkey).await;
}
