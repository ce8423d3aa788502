//! The payment provider. It uses nothing of the library, and its ledger is the truth about money.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower::BoxError;

use super::Part;
use crate::counter::{Counter, FINISH};
use crate::evidence::{Entry, Ledger, Log};

/// The amount that is declined.
pub(super) const DECLINED: u64 = 1;
/// The amount that gets a 429 until the run is finishing. Any other does now and then.
pub(super) const ALWAYS_BUSY: u64 = 2;
const BUSY_CHANCE: f64 = 0.005;

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) intent: u64,
    pub(super) amount: u64,
    /// New with each send. It stops the network's copies, as TLS would, and nothing that a server sends again.
    pub(super) nonce: u64,
    pub(super) terms: Terms,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Terms {
    /// Every call is a charge.
    Bare,
    /// One charge for each key.
    Deduplicated { key: String },
    /// Every call that comes in time is a charge, and the key can be asked about.
    Queryable { key: String, expires: SystemTime },
    /// Charges nothing, and gives the result under this key.
    Question { key: String },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Answer {
    /// The charge's id, or `None` for a decline.
    Result(Option<u64>),
    Busy,
    Expired,
    NeverSeen,
}

struct Provider {
    ledger: Log<Ledger>,
    gate: Counter,
    random: fastrand::Rng,
    charges: u64,
    by_nonce: Recent<u64>,
    by_key: Recent<String>,
}

pub(super) async fn run(part: &Part, port: u16) -> Result<(), BoxError> {
    let provider = Provider {
        ledger: Log::open(&part.folder, part.number)?,
        gate: Counter::gate(&part.folder)?,
        random: fastrand::Rng::with_seed(part.settings.seed),
        charges: 0,
        by_nonce: Recent::default(),
        by_key: Recent::default(),
    };
    let answer = async |State(provider): State<Arc<Mutex<Provider>>>, Json(call)| {
        let answer = provider.lock().receive(call);
        (
            if matches!(answer, Answer::Busy) { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK },
            Json(answer),
        )
    };
    let app = Router::new().route("/", post(answer)).with_state(Arc::new(Mutex::new(provider)));
    Ok(onceward_examples::server::serve(port, app).await?)
}

impl Provider {
    fn is_busy(&mut self, amount: u64) -> bool {
        (amount == ALWAYS_BUSY || self.random.f64() < BUSY_CHANCE) && self.gate.get() != FINISH
    }

    fn receive(&mut self, call: Call) -> Answer {
        let earlier = self.by_nonce.get(&call.nonce).or_else(|| match &call.terms {
            Terms::Deduplicated { key } => self.by_key.get(key),
            Terms::Question { key } => self.by_key.get(key).or(Some(Answer::NeverSeen)),
            Terms::Queryable { expires, .. } if SystemTime::now() > *expires => Some(Answer::Expired),
            Terms::Queryable { .. } | Terms::Bare => None,
        });
        let (entry, answer) = match earlier {
            Some(answer) => (Entry::Recovery, answer),
            None if self.is_busy(call.amount) => (Entry::Busy, Answer::Busy),
            None if call.amount == DECLINED => (Entry::Declined, Answer::Result(None)),
            None => {
                self.charges += 1;
                (
                    Entry::Charged { charge: self.charges, amount: call.amount },
                    Answer::Result(Some(self.charges)),
                )
            }
        };
        self.ledger.write(Ledger(call.intent, entry));
        self.by_nonce.insert(call.nonce, answer);
        if let (Answer::Result(_), Terms::Deduplicated { key } | Terms::Queryable { key, .. }) =
            (answer, call.terms)
        {
            self.by_key.insert(key, answer);
        }
        answer
    }
}

/// Remembers at least the last 200,000 answers, and at most twice as many.
#[derive(Default)]
struct Recent<K> {
    new: HashMap<K, Answer>,
    old: HashMap<K, Answer>,
}

impl<K: Hash + Eq> Recent<K> {
    fn get(&self, key: &K) -> Option<Answer> {
        self.new.get(key).or_else(|| self.old.get(key)).copied()
    }

    fn insert(&mut self, key: K, answer: Answer) {
        if self.new.len() == 200_000 {
            self.old = std::mem::take(&mut self.new);
        }
        self.new.insert(key, answer);
    }
}
