//! A message is acknowledged when PostgreSQL has its record, and no sooner.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use onceward_examples::proxy::Proxy;
use onceward_harness::{Postgres, until};
use onceward_server::{Idempotency, Message, Operation, PostgresStore, Scope, StepError, Verdict};
use sqlx::PgPool;

use crate::consumer::{acknowledged, redelivered};

async fn store(url: &str) -> PostgresStore {
    PostgresStore::new(PgPool::connect(url).await.unwrap()).await.unwrap()
}

#[tokio::test]
async fn a_result_that_the_store_does_not_have_yet_is_not_acknowledged() {
    let proxy = Arc::new(Proxy::start(Postgres::shared().address(), 0).unwrap());
    let store = store(&Postgres::shared().database().url_at(proxy.address().port())).await;
    let idempotency = Idempotency::builder(store, Scope::global()).store_timeout(Duration::from_secs(1));
    let consumer = idempotency.lease(Duration::from_secs(5)).build().unwrap().consumer();
    let (ran, mut runs) = tokio::sync::mpsc::unbounded_channel();
    let deliver = async |id, stalls| {
        let (proxy, ran) = (proxy.clone(), ran.clone());
        let handler = async move |_| {
            if stalls {
                proxy.stall();
            }
            ran.send(id)
        };
        consumer.handle(Message::new("orders", id), handler).await
    };

    until("the handler to run", async || {
        redelivered(deliver("evt_1", true).await);
        runs.try_recv().is_ok()
    })
    .await;
    redelivered(deliver("evt_2", false).await);
    assert!(runs.is_empty(), "a handler ran without a claim");

    proxy.resume();
    until("an acknowledgement", async || {
        matches!(deliver("evt_1", false).await, Verdict::Acknowledge { .. })
    })
    .await;
}

#[tokio::test]
async fn a_handler_that_finishes_its_own_record_is_acknowledged_at_once() {
    let store = store(&Postgres::shared().database().url()).await;
    let consumer = Idempotency::new(store, Scope::global()).consumer();
    let handler = async |op: Operation| {
        op.postgres()?.finish(async |_| Ok::<_, StepError>(Json(5))).await?;
        Ok::<_, StepError>(5)
    };
    for replayed in [false, true] {
        assert_eq!(
            acknowledged(consumer.handle(Message::new("orders", "evt_1"), handler).await),
            (Some(5), replayed)
        );
    }
}
