//! A rolling deploy: `rides` is the old release, and the test's own process is the new one.

use axum::Router;
use axum::routing::post;
use onceward_examples::provider::{Charge, Order, ProviderClient};
use onceward_server::{AlertKind, Operation, Policy, StepError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{City, book, order};
use crate::support::{call, request};

/// The new release knows the ride as an `Id`, and the charge under `name`.
async fn deploy<Id: Serialize + DeserializeOwned + Default + Send + 'static>(
    name: &'static str,
    alert: &str,
) {
    let city = City::new("resend").await;
    let old = city.server(&[]).await;
    drop(city.provider.hold());
    assert_eq!(book(&old, "r").await.gist(), "503 attempt-failed pending");

    let provider = ProviderClient::new(&city.provider_url).unwrap();
    let handler = async move |op: Operation, axum::Json(order): axum::Json<Order>| {
        let mut op = op.postgres()?;
        op.atomic("ride_created", async |_| Ok::<_, sqlx::Error>(Id::default())).await?;
        let _: Charge =
            op.foreign(name).deduplicated(async |call| provider.charge(call.key(), &order).await).await?;
        Ok::<_, StepError>(())
    };
    let layer = city.observer.idempotency.layer_with(Policy::resumable()).unwrap();
    let new = Router::new().route("/rides", post(handler)).layer(layer);
    let retry =
        call(&new, request("/rides", "r").header("content-type", "application/json"), &order("r")).await;
    assert_eq!((&*retry.gist(), city.provider.calls()), ("503 attempt-failed pending", 1));
    assert!(city.observer.alert(AlertKind::StepMismatch).await.detail.contains(alert));

    assert_eq!(book(&old, "r").await.gist(), "201 final");
    city.assert_charged_once("r").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "waits 5 s for a joined branch"]
async fn a_renamed_step_charges_nothing_more_and_an_old_node_can_finish() {
    deploy::<i64>("payment_taken", r#""charge_created", which was not reached"#).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_output_charges_nothing_more_and_an_old_node_can_finish() {
    deploy::<String>("charge_created", "no longer deserializes").await;
}
