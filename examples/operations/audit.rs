//! Reconciles the records with the provider's report, which feeds the drift chart.

use std::time::Duration;

use futures_util::stream;
use onceward_server::Idempotency;
use onceward_server::reconcile::{Charge, Money, Payment, Reconciliation};

use crate::provider::{Provider, Row};

/// It resolves nothing, so that parked payments are left for you.
pub(crate) async fn run(idempotency: Idempotency, provider: Provider) {
    let reconciliation = Reconciliation::new(&idempotency, |_| Ok([Payment::step("charged")]));
    loop {
        let report = provider.report().into_iter().map(|Row { charge, key, at }| {
            let amount = Money::new(charge.cents, "USD");
            amount.map(|amount| Charge::new(charge.id, amount, at).with_intent(charge.order).with_key(key))
        });
        if let Err(error) = reconciliation.run(stream::iter(report), drop).await {
            tracing::warn!(%error, "could not reconcile");
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}
