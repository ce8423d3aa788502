//! A stand-in for a card provider that does not deduplicate, and loses some calls.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use onceward_server::CallOutcome;
use serde::{Deserialize, Serialize};

/// A test card, which picks the fault.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Card {
    #[default]
    Good,
    /// The card is charged, and the answer never comes.
    LosesAnswer,
    /// The call never arrives. To the shop this looks the same.
    LosesCall,
    /// Someone also charges the order by hand, from the provider's dashboard.
    ChargedByHand,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub(crate) id: String,
    pub(crate) order: String,
    pub(crate) cents: u64,
}

#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) charge: Charge,
    pub(crate) key: String,
    pub(crate) at: SystemTime,
}

#[derive(Clone, Default)]
pub(crate) struct Provider(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    rows: Vec<Row>,
    /// A call is lost only once for each key, so that it goes through when it is made again.
    lost: Vec<String>,
}

impl Provider {
    pub(crate) async fn charge(&self, key: &str, order: &str, cents: u64, card: Card) -> CallOutcome<Charge> {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(5..25))).await;
        let mut ledger = self.0.lock().unwrap();
        if card == Card::LosesCall && !ledger.lost.iter().any(|lost| lost == key) {
            ledger.lost.push(key.into());
            return CallOutcome::Lost;
        }
        if card == Card::ChargedByHand {
            ledger.add("", order, cents);
        }
        let charge = ledger.add(key, order, cents);
        if card == Card::LosesAnswer { CallOutcome::Lost } else { CallOutcome::Done(charge) }
    }

    /// Everything that it has charged.
    pub(crate) fn report(&self) -> Vec<Row> {
        self.0.lock().unwrap().rows.clone()
    }

    /// Its dashboard's search: the charges that were made under a key.
    pub(crate) fn routes(self) -> Router {
        let search = async |State(provider): State<Self>, Path(key): Path<String>| {
            let found = provider.report().into_iter().filter(|row| row.key == key);
            Json(found.map(|row| row.charge).collect::<Vec<_>>())
        };
        Router::new().route("/charges/{key}", get(search)).with_state(self)
    }
}

impl Ledger {
    fn add(&mut self, key: &str, order: &str, cents: u64) -> Charge {
        let charge = Charge { id: format!("ch_{}", self.rows.len() + 1), order: order.into(), cents };
        self.rows.push(Row { charge: charge.clone(), key: key.into(), at: SystemTime::now() });
        charge
    }
}
