//! The servers' routes. No table has a unique constraint, so work that is done twice shows.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use onceward_server::{Call, CallOutcome, Mark, PgOperation, StepError};
use serde_json::json;
use tokio::time::Instant;

use super::provider::{self, Answer, Terms};
use crate::evidence::Route;

pub(crate) const TABLES: &str = "create table orders (id bigserial, intent bigint not null); \
     create table receipts (intent bigint not null, order_id bigint not null, charge bigint)";

const CALL_TIMEOUT: Duration = Duration::from_secs(1);
const MARGIN: Duration = Duration::from_millis(500);

/// The way to the provider.
pub(super) struct Gateway {
    http: reqwest::Client,
    url: String,
    derives_keys: bool,
    /// One moment on both clocks.
    epoch: (SystemTime, Instant),
}

impl Gateway {
    pub(super) fn new(url: String, derives_keys: bool) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder().no_proxy().timeout(CALL_TIMEOUT).build()?;
        Ok(Self { http, url, derives_keys, epoch: (SystemTime::now(), Instant::now()) })
    }

    async fn call(&self, intent: u64, amount: u64, terms: Terms) -> CallOutcome<Option<u64>> {
        let call = provider::Call { intent, amount, nonce: fastrand::u64(..), terms };
        match async { self.http.post(&self.url).json(&call).send().await?.json().await }.await {
            Ok(Answer::Result(charge)) => CallOutcome::Done(charge),
            Ok(Answer::Busy | Answer::Expired | Answer::NeverSeen) => CallOutcome::NotDone,
            Err(_) => CallOutcome::Lost,
        }
    }

    fn deduplicated(&self, call: &Call) -> Terms {
        let key = if self.derives_keys { call.key().to_owned() } else { fastrand::u128(..).to_string() };
        Terms::Deduplicated { key }
    }

    /// The margin promises that no call lands later. With processes that freeze, only the provider can see to that.
    fn queryable(&self, call: &Call) -> Terms {
        let expires = self.epoch.0 + (call.deadline() - self.epoch.1) + MARGIN / 2;
        Terms::Queryable { key: call.key().to_owned(), expires }
    }
}

pub(super) fn routes(gateway: Gateway) -> Router {
    let routes = Router::new().route("/plain/{intent}", post(plain));
    routes.route("/{route}/{intent}", post(three_phases)).with_state(Arc::new(gateway))
}

async fn plain(
    State(gateway): State<Arc<Gateway>>,
    Path(intent): Path<u64>,
    Json(amount): Json<u64>,
) -> Response {
    match gateway.call(intent, amount, Terms::Bare).await {
        CallOutcome::Done(charge) => receipt(intent, charge, None),
        CallOutcome::NotDone => (StatusCode::SERVICE_UNAVAILABLE, Mark::NotDone, ()).into_response(),
        // There are two ways to leave the outcome unknown.
        _ if fastrand::bool() => StatusCode::BAD_GATEWAY.into_response(),
        _ => (StatusCode::BAD_GATEWAY, Mark::Unknown, ()).into_response(),
    }
}

async fn three_phases(
    State(gateway): State<Arc<Gateway>>,
    Path((route, intent)): Path<(Route, u64)>,
    mut op: PgOperation,
    Json(amount): Json<u64>,
) -> Result<Response, StepError> {
    op.set_time_limit(Duration::from_secs(3));
    let insert = sqlx::query_scalar("insert into orders (intent) values ($1) returning id");
    let order: i64 =
        op.atomic("ordered", async |tx| insert.bind(intent.cast_signed()).fetch_one(tx).await).await?;

    let (step, call) =
        (op.foreign("charged").timeout(CALL_TIMEOUT), |terms| gateway.call(intent, amount, terms));
    let charge = match route {
        Route::Resend => step.deduplicated(async |it| call(gateway.deduplicated(&it)).await).await?,
        Route::Ask => {
            let ask = async |it: Call| call(Terms::Question { key: it.key().to_owned() }).await;
            step.queryable(MARGIN, async |it| call(gateway.queryable(&it)).await, ask).await?
        }
        Route::Park | Route::Plain => step.at_most_once(async |_| call(Terms::Bare).await).await?,
    };

    let insert = sqlx::query("insert into receipts values ($1, $2, $3)");
    let insert = insert.bind(intent.cast_signed()).bind(order).bind(charge.map(u64::cast_signed));
    op.finish(async |tx| insert.execute(tx).await.map(|_| receipt(intent, charge, Some(order)))).await
}

/// The serial is random, so a response that is made twice differs from itself.
fn receipt(intent: u64, charge: Option<u64>, order: Option<i64>) -> Response {
    let status = if charge.is_some() { StatusCode::CREATED } else { StatusCode::PAYMENT_REQUIRED };
    let body = json!({ "intent": intent, "charge": charge, "order": order, "serial": fastrand::u32(..) });
    (status, Json(body)).into_response()
}
