//! A shop behind the layer, whose provider does what each order says and keeps a report of its charges.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::routing::post;
use axum::{Json, Router};
use http::{Response, StatusCode};
use onceward_server::reconcile::{Charge, Finding, Money, Payment, Reconciliation, Summary};
use onceward_server::store::Store;
use onceward_server::{
    Call, CallOutcome, Idempotency, Inspection, Operation, Policy, Scope, StepError, header,
};
use serde::{Deserialize, Serialize};
use tower::{BoxError, ServiceExt};

/// The scope of every record.
pub const SCOPE: &str = "shop";
/// What every order costs, in cents.
pub const PRICE: u64 = 2000;
/// How long its finished records are kept.
pub const RETENTION: Duration = Duration::from_secs(3600);

/// What becomes of a key's first call to the provider. Later ones are approved.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// It is charged and answered.
    Approved,
    /// It is answered, and not charged.
    Declined,
    /// It is charged, and not answered.
    ReplyLost,
    /// It is neither.
    RequestLost,
}

/// An order's key is its intent, with anything after a `#`. Clones share everything.
///
/// | Route | A lost call |
/// | --- | --- |
/// | `/park` | parks |
/// | `/resend` | stays pending |
/// | `/plain` | is answered 502, without steps |
/// | `/pair` | parks, beside another step whose call is lost |
#[derive(Clone)]
pub struct Shop {
    /// Its records.
    pub idempotency: Idempotency,
    /// Its routes, with the layer on.
    pub router: Router,
    provider: Provider,
}

#[derive(Clone, Default)]
struct Provider {
    timeout: Duration,
    report: Arc<Mutex<Vec<Charge>>>,
    called: Arc<Mutex<HashSet<String>>>,
}

/// So many US cents.
pub fn cents(amount: u64) -> Money {
    Money::new(amount, "USD").unwrap()
}

fn intent(key: &str) -> &str {
    key.split('#').next().unwrap()
}

impl Shop {
    /// Each call to the provider may take `timeout`.
    pub fn new(store: impl Store, timeout: Duration) -> Self {
        let idempotency = Idempotency::new(store, Scope::from_request(|_| Some(SCOPE)));
        let layer = |policy: Policy| idempotency.layer_with(policy.retention(RETENTION)).unwrap();
        let provider = Provider { timeout, ..Provider::default() };
        let router = Router::new()
            .route("/park", post(park))
            .route("/resend", post(resend))
            .route("/pair", post(pair))
            .layer(layer(Policy::resumable()))
            .route("/plain", post(plain).layer(layer(Policy::plain())))
            .with_state(provider.clone());
        Self { idempotency, router, provider }
    }

    /// Sends one attempt.
    pub async fn order(&self, path: &str, key: &str, fate: Fate) -> Response<String> {
        let request = Request::post(path).header(header::KEY, key).header("content-type", "application/json");
        let request = request.body(Body::from(serde_json::to_vec(&fate).unwrap())).unwrap();
        let (head, body) = self.router.clone().oneshot(request).await.unwrap().into_parts();
        Response::from_parts(head, String::from_utf8(to_bytes(body, 4096).await.unwrap().into()).unwrap())
    }

    /// The record of a key.
    pub async fn record(&self, key: &str) -> Inspection {
        self.idempotency.lookup(SCOPE, key).await.unwrap().unwrap()
    }

    /// What the provider has charged, oldest first.
    pub fn report(&self) -> Vec<Charge> {
        self.provider.report.lock().unwrap().clone()
    }

    /// A reconciliation that knows each record's intent and amount.
    pub fn reconciliation(&self) -> Reconciliation {
        Reconciliation::new(&self.idempotency, |record| Ok::<_, BoxError>([payment(record)]))
    }
}

fn payment(record: &Inspection) -> Payment {
    let payment = match record.resumable {
        true => Payment::step("charge").with_intent(intent(&record.key)),
        false => Payment::request(intent(&record.key)),
    };
    let declined = record.response.as_ref().is_some_and(|response| response.body() == "null");
    payment.with_amount(cents(PRICE)).declined(declined)
}

/// Runs a reconciliation over these rows.
pub async fn run(
    reconciliation: &Reconciliation,
    rows: impl IntoIterator<Item = Charge>,
) -> (Summary, Vec<Finding>) {
    let (rows, mut findings) =
        (futures_util::stream::iter(rows.into_iter().map(Ok::<_, Infallible>)), Vec::new());
    (reconciliation.run(rows, |finding| findings.push(finding)).await.unwrap(), findings)
}

type Paid = Result<Json<Option<String>>, StepError>;

impl Provider {
    /// Gives the charge's id, or none if it is declined.
    fn charge(&self, key: &str, call: Option<Call>, fate: Fate) -> CallOutcome<Option<String>> {
        let fate = if self.called.lock().unwrap().insert(key.into()) { fate } else { Fate::Approved };
        let mut report = self.report.lock().unwrap();
        let id = format!("ch_{}", report.len() + 1);
        if matches!(fate, Fate::Approved | Fate::ReplyLost) {
            let charge = Charge::new(&id, cents(PRICE), SystemTime::now()).with_intent(intent(key));
            report.push(charge.with_key(call.as_ref().map_or("", Call::key)));
        }
        match fate {
            Fate::Approved => CallOutcome::Done(Some(id)),
            Fate::Declined => CallOutcome::Done(None),
            Fate::ReplyLost | Fate::RequestLost => CallOutcome::Lost,
        }
    }
}

async fn park(State(provider): State<Provider>, op: Operation, Json(fate): Json<Fate>) -> Paid {
    let step = op.foreign("charge").timeout(provider.timeout);
    step.at_most_once(async |call| provider.charge(op.key(), Some(call), fate)).await.map(Json)
}

async fn resend(State(provider): State<Provider>, op: Operation, Json(fate): Json<Fate>) -> Paid {
    let step = op.foreign("charge").timeout(provider.timeout);
    step.deduplicated(async |call| provider.charge(op.key(), Some(call), fate)).await.map(Json)
}

async fn pair(State(provider): State<Provider>, op: Operation, Json(fate): Json<Fate>) -> Paid {
    let payout = op
        .foreign("payout")
        .timeout(provider.timeout)
        .at_most_once(async |_| std::future::pending::<CallOutcome<()>>().await);
    let charge = op.foreign("charge").timeout(provider.timeout);
    let charge = charge.at_most_once(async |call| provider.charge(op.key(), Some(call), fate));
    tokio::try_join!(biased; payout, charge).map(|((), id)| Json(id))
}

async fn plain(
    State(provider): State<Provider>,
    headers: http::HeaderMap,
    Json(fate): Json<Fate>,
) -> Result<Json<Option<String>>, StatusCode> {
    match provider.charge(headers[header::KEY].to_str().unwrap(), None, fate) {
        CallOutcome::Done(id) => Ok(Json(id)),
        _ => Err(StatusCode::BAD_GATEWAY),
    }
}
