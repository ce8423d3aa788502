//! The one way from the engine to its store. Every call is sealed, gives up in time, and alerts if it fails.

use std::any::Any;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::signals::{Signals, StoreCall};
use super::{AlertKind, Alerts, describe, within};
use crate::format::Seal;
use crate::store::{
    Claim, Claimed, Page, Query, Record, RecordId, Selection, Store, StoreError, StoreErrorKind, Tally,
    Update,
};

const ALERT_PAUSE: Duration = Duration::from_secs(10);
const PAGE: usize = 1024;

pub(crate) struct Records {
    store: Arc<dyn Store>,
    pub(crate) seal: Seal,
    timeout: Duration,
    alerts: Arc<Alerts>,
    signals: Arc<Signals>,
    last_alert: Mutex<Option<Instant>>,
}

impl Records {
    pub(super) fn new(
        store: Arc<dyn Store>,
        seal: Seal,
        timeout: Duration,
        alerts: Arc<Alerts>,
        signals: Arc<Signals>,
    ) -> Self {
        Self { store, seal, timeout, alerts, signals, last_alert: Mutex::new(None) }
    }

    /// Borrows the id, which it needs once the claim has gone to the store.
    pub(crate) fn claim(
        &self,
        id: &RecordId,
        claim: Claim,
    ) -> impl Future<Output = Result<Claimed, StoreError>> {
        let call = self.store.claim(self.seal.claim(claim));
        async move {
            let mut claimed = self.call(StoreCall::Claim, call).await?;
            if let Claimed::Held(record) = &mut claimed {
                self.seal.open(id, record)?;
            }
            Ok(claimed)
        }
    }

    pub(crate) async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        let mut record = self.call(StoreCall::Read, self.store.read(id)).await?;
        record.iter_mut().try_for_each(|record| self.seal.open(id, record))?;
        Ok(record)
    }

    pub(crate) fn update(&self, update: Update) -> impl Future<Output = Result<bool, StoreError>> {
        self.call(StoreCall::Update, self.store.update(self.seal.update(update)))
    }

    pub(crate) async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.call(StoreCall::List, self.store.list(query)).await
    }

    pub(crate) async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.call(StoreCall::Count, self.store.count(selection)).await
    }

    pub(crate) async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.call(StoreCall::Reap, self.store.reap(limit)).await
    }

    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only atomic steps use it"))]
    pub(crate) fn transactions(&self, id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        self.store.transactions(id)
    }

    /// Every id of the selection. A part of the store that does not answer gives an error, and the rest goes on.
    pub(crate) fn ids(
        &self,
        selection: Selection,
    ) -> impl Stream<Item = Result<RecordId, StoreError>> + Send {
        let first = Query { selection, after: None, limit: PAGE };
        let pages = stream::unfold(Some(first), move |query| async move {
            let query = query?;
            let page = self.list(query.clone()).await;
            let page = page.unwrap_or_else(|error| Page { missed: Some(error), ..Page::default() });
            let next = page.next.map(|after| Query { after: Some(after), ..query });
            Some((stream::iter(page.ids.into_iter().map(Ok).chain(page.missed.map(Err))), next))
        });
        pages.flatten()
    }

    async fn call<T>(
        &self,
        kind: StoreCall,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let began = Instant::now();
        let result = within(|| self.timeout, pin!(call)).await;
        let result = result
            .unwrap_or_else(|| Err(StoreError::unknown(format!("no answer within {:?}", self.timeout))));
        let failure = result.as_ref().err().filter(|error| error.kind() != StoreErrorKind::Invalid);
        self.signals.store_call(kind, began.elapsed(), failure.is_some());
        if let Some(error) = failure {
            self.failed(error);
        }
        result
    }

    /// An unreadable record is reported by whoever knows which record it is.
    pub(crate) fn failed(&self, error: &StoreError) {
        let mut last = self.last_alert.lock();
        if error.kind() != StoreErrorKind::Unreadable && last.is_none_or(|last| last.elapsed() >= ALERT_PAUSE)
        {
            *last = Some(Instant::now());
            drop(last);
            self.alerts.raise(AlertKind::StoreUnavailable, None, None, &describe(error));
        }
    }

    /// Raises an alert if the error is about this record rather than about the store.
    pub(crate) fn report(&self, error: &StoreError, scope: Option<&str>, id: &RecordId) {
        if error.kind() == StoreErrorKind::Unreadable {
            self.alerts.raise(AlertKind::RecordUnreadable, scope, Some(id.key()), &describe(error));
        }
    }
}
