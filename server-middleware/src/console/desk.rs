//! What an operator can ask for, whichever way the answer is then spelled.

use std::sync::Arc;

use futures_util::future::join_all;
use http::{HeaderValue, StatusCode, Uri};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Operator;
use super::decision::Decision;
use super::failure::Failure;
use super::trends::{Node, Trends};
use super::view::RecordView;
use crate::engine::describe;
use crate::store::Selection;
use crate::{Idempotency, Inspection, Key, ResolveError, State};

/// The most urgent first.
const LISTED: [State; 4] = [State::Parked, State::Unknown, State::Pending, State::Running];

#[derive(Clone)]
pub(super) struct Desk {
    pub(super) idempotency: Idempotency,
    pub(super) trends: Arc<Trends>,
}

/// Names one record.
#[derive(Default, Deserialize)]
pub(super) struct Address {
    #[serde(default)]
    pub(super) scope: String,
    pub(super) key: String,
}

/// Names one page of records.
#[derive(Deserialize)]
pub(super) struct Place {
    pub(super) state: Option<String>,
    pub(super) after: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Overview {
    pub(super) namespace: String,
    /// The whole store's.
    pub(super) counts: Vec<Count>,
    pub(super) node: Node,
}

#[derive(Serialize)]
pub(super) struct Count {
    pub(super) state: &'static str,
    /// Nothing if the store gave no count. A lower bound if only a part of it did.
    pub(super) count: Option<u64>,
    pub(super) overdue_seconds: u64,
    pub(super) missing: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Records {
    pub(super) records: Vec<RecordView>,
    pub(super) next: Option<String>,
    pub(super) missing: Vec<String>,
}

pub(super) fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Failure> {
    serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(Failure::malformed)
}

impl Place {
    pub(super) fn state(&self) -> Result<State, Failure> {
        let Some(name) = &self.state else { return Ok(State::Parked) };
        let state = LISTED.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(name.trim()));
        state.ok_or_else(|| Failure::invalid("The state must be parked, unknown, pending or running."))
    }
}

impl Desk {
    pub(super) fn namespace(&self) -> &str {
        &self.idempotency.engine().settings.namespace
    }

    pub(super) async fn overview(&self) -> Overview {
        let counts = join_all(LISTED.map(|state| self.count(state))).await;
        Overview { namespace: self.namespace().to_owned(), counts, node: self.trends.node() }
    }

    async fn count(&self, state: State) -> Count {
        let engine = self.idempotency.engine();
        let (count, overdue_seconds, missed) =
            match engine.records.count(Selection::State(engine.namespace, state)).await {
                Ok(tally) => (Some(tally.count), tally.overdue.as_secs(), tally.missed),
                Err(error) => (None, 0, Some(error)),
            };
        Count { state: state.as_str(), count, overdue_seconds, missing: missed.map(|error| describe(&error)) }
    }

    pub(super) async fn records(&self, who: &Operator, place: &Place) -> Result<Records, Failure> {
        let mut listing = self.idempotency.list(place.state()?, place.after.as_deref()).await?;
        listing.records.sort_by_key(|record| record.started);
        let mut missing: Vec<_> = listing.errors.iter().map(|error| describe(error)).collect();
        missing.dedup();
        // Fifty responses could be large, and a list shows none of them.
        let who = who.clone().may_read_bodies(false);
        let records = listing.records.into_iter().map(|record| RecordView::new(record, &who)).collect();
        Ok(Records { records, next: listing.next, missing })
    }

    /// The address counts as it stands first, and then as it may have been pasted: padded, or with the key quoted.
    pub(super) async fn record(&self, who: &Operator, address: &Address) -> Result<RecordView, Failure> {
        let mut found = self.idempotency.lookup(&address.scope, &address.key).await?;
        let pasted =
            HeaderValue::try_from(address.key.trim()).ok().and_then(|key| Key::from_header(&key).ok());
        if let Some(key) = pasted.filter(|_| found.is_none()) {
            found = self.idempotency.lookup(address.scope.trim(), key.as_str()).await?;
        }
        Ok(RecordView::new(required(found)?, who))
    }

    pub(super) async fn resolve(
        &self,
        who: &Operator,
        address: &Address,
        decision: Decision,
    ) -> Result<(), Failure> {
        if !who.resolves {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                "You may look at records, and not resolve them.",
            ));
        }
        let record = required(self.idempotency.lookup(&address.scope, &address.key).await?)?;
        if record.version() != decision.version {
            return Err(ResolveError::Changed.into());
        }
        let resolution = decision.verdict.into_resolution()?;
        Ok(self.idempotency.resolve(&record, resolution, &who.name, decision.reason.trim()).await?)
    }
}

fn required(record: Option<Inspection>) -> Result<Inspection, Failure> {
    let message = "No record has this scope and key. Both are case-sensitive. This does not prove that nothing \
                   happened: the request may still be on its way, or its record may have been reaped.";
    record.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, message))
}
