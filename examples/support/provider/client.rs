use http::StatusCode;
use onceward_server::{CallOutcome, header};
use reqwest::{RequestBuilder, Url};
use serde::{Deserialize, Serialize};
use tower::BoxError;

use super::Order;

/// A charge's result. A decline is one too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charge {
    /// With its id.
    Approved(String),
    /// No money moved.
    Declined,
}

/// Sends each call once. Recovering one that is lost is the step's job.
#[derive(Debug, Clone)]
pub struct ProviderClient {
    http: reqwest::Client,
    charges: String,
}

#[derive(Default, Deserialize)]
struct Answer {
    code: Option<String>,
    id: Option<String>,
}

impl ProviderClient {
    /// A client for the provider at `url`.
    pub fn new(url: &str) -> Result<Self, BoxError> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none());
        let charges = Url::parse(&format!("{}/charges", url.trim_end_matches('/')))?;
        Ok(Self { http: http.build()?, charges: charges.into() })
    }

    /// Charges the order under `key`.
    pub async fn charge(&self, key: &str, order: &Order) -> CallOutcome<Charge> {
        match exchange(self.http.post(&self.charges).header(header::KEY, key).json(order)).await {
            Ok((StatusCode::SERVICE_UNAVAILABLE, answer)) if answer.code.as_deref() == Some("try_again") => {
                CallOutcome::NotDone
            }
            Ok((status, answer)) => classify(status, answer),
            Err(error) if error.is_connect() => CallOutcome::NotDone,
            Err(_) => CallOutcome::Lost,
        }
    }

    /// Asks what became of `key`. A query that fails, or comes back empty, proves nothing.
    pub async fn find(&self, key: &str) -> CallOutcome<Charge> {
        match exchange(self.http.get(format!("{}/{key}", self.charges))).await {
            Ok((StatusCode::NOT_FOUND, _)) => CallOutcome::NotDone,
            Ok((StatusCode::OK, answer)) if answer.code.is_some() => classify(StatusCode::OK, answer),
            _ => CallOutcome::Lost,
        }
    }
}

async fn exchange(request: RequestBuilder) -> reqwest::Result<(StatusCode, Answer)> {
    let response = request.send().await?;
    Ok((response.status(), serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
}

/// No catch-all may say "not done": a code that is new may mean that money moved.
fn classify(status: StatusCode, answer: Answer) -> CallOutcome<Charge> {
    match (status, answer.code.as_deref(), answer.id) {
        (StatusCode::OK, Some("approved"), Some(id)) => CallOutcome::Done(Charge::Approved(id)),
        (StatusCode::OK, Some("declined"), _) => CallOutcome::Done(Charge::Declined),
        (_, code, _) => {
            CallOutcome::Unrecognized(format!("{status} with code {:?}", code.unwrap_or_default()))
        }
    }
}
