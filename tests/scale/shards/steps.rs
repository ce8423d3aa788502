use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::post;
use http::StatusCode;
use onceward_examples::identity;
use onceward_harness::Database;
use onceward_server::store::{ShardBy, ShardedStore};
use onceward_server::{Idempotency, PgOperation, Policy, StepError};
use tower::ServiceExt;

use super::{databases, open};
use crate::records::{NAMESPACE, id, scope_and_key};

const TENANTS: usize = 12;

async fn book(mut op: PgOperation, tenant: String) -> Result<StatusCode, StepError> {
    let insert = sqlx::query("insert into rides values ($1)").bind(tenant);
    op.atomic("booked", async |tx| insert.execute(tx).await.map(drop)).await.map(|()| StatusCode::CREATED)
}

/// Sends each tenant's request twice, and gives the statuses.
async fn book_twice(by: ShardBy) -> ([Database; 3], ShardedStore, Vec<StatusCode>) {
    let shards = databases();
    shards.iter().for_each(|shard| drop(shard.sql("create table rides (tenant text)")));
    let store = open(&shards, by).await.unwrap();
    let idempotency =
        Idempotency::builder(store.clone(), identity::scope()).namespace(NAMESPACE).build().unwrap();
    let layer = idempotency.layer_with(Policy::resumable()).unwrap();
    let app = Router::new().route("/", post(book)).layer(layer).layer(map_request(identity::authenticate));
    let mut statuses = Vec::new();
    for (tenant, key) in (0..TENANTS).chain(0..TENANTS).map(scope_and_key) {
        let request = Request::post("/").header("authorization", format!("Bearer {tenant}"));
        let request = request.header("idempotency-key", key).body(tenant).unwrap();
        statuses.push(app.clone().oneshot(request).await.unwrap().status());
    }
    (shards, store, statuses)
}

#[tokio::test]
async fn by_scope_an_atomic_step_commits_once_on_its_tenants_shard() {
    let (shards, store, statuses) = book_twice(ShardBy::Scope).await;
    assert_eq!(statuses, [StatusCode::CREATED; 2 * TENANTS]);
    for (number, shard) in shards.iter().enumerate() {
        let own = (0..TENANTS).filter(|&tenant| store.shard_of(&id(tenant)) == number);
        let own: Vec<_> = own.map(|tenant| scope_and_key(tenant).0).collect();
        assert_eq!(shard.sql("select tenant from rides"), own.join("\n"));
    }
}

#[tokio::test]
async fn by_key_an_atomic_step_is_refused_before_it_runs() {
    let (shards, _, statuses) = book_twice(ShardBy::Key).await;
    assert!(statuses.iter().all(StatusCode::is_server_error), "{statuses:?}");
    assert!(shards.iter().all(|shard| shard.sql("select tenant from rides").is_empty()));
}
