//! Erasure: a record's data goes, and the fact that its key has run stays.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use onceward_protocol::Key;

use crate::Idempotency;
use crate::format::{Head, reply};
use crate::store::{HistoryChange, RecordId, Selection, State, StoreError, Update};

/// Enough to fill a batch of a store's, and few enough that large responses do not fill memory.
const CONCURRENCY: usize = 64;

/// What came of an erasure.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "unfinished records still hold their data"]
pub struct Erasure {
    /// How many records now hold no data, those erased before included.
    pub erased: u64,
    /// The running, pending and parked records, by key. They are untouched: erase again once they have finished.
    pub unfinished: Vec<(String, State)>,
}

impl Idempotency {
    /// Erases the requests, steps, responses and fingerprints of a scope's finished records.
    ///
    /// Each leaves a marker for the rest of its retention: the key, the state and the response's status. So a late
    /// retry is answered `response-not-stored`, and does not run again. After an error, the records that could be
    /// reached are erased, and the call can be repeated.
    ///
    /// ```
    /// # async fn example(idempotency: onceward_server::Idempotency) -> Result<(), tower::BoxError> {
    /// let erasure = idempotency.erase_scope("acct_1").await?;
    /// for (key, state) in erasure.unfinished {
    ///     println!("{key} is {}, and still holds data", state.as_str());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn erase_scope(&self, scope: &str) -> Result<Erasure, StoreError> {
        let engine = self.engine();
        self.erase(engine.records.ids(Selection::Prefix(engine.namespace.scope_prefix(scope)))).await
    }

    /// Like [`erase_scope`](Self::erase_scope), for one key.
    pub async fn erase_key(&self, scope: &str, key: &str) -> Result<Erasure, StoreError> {
        let id = Key::new(key).map(|key| self.engine().namespace.id(scope, &key));
        self.erase(stream::iter([id.map_err(StoreError::invalid)])).await
    }

    async fn erase(
        &self,
        ids: impl Stream<Item = Result<RecordId, StoreError>>,
    ) -> Result<Erasure, StoreError> {
        let visit = async |id: Result<RecordId, StoreError>| {
            let id = id?;
            let state = self
                .erase_one(&id)
                .await
                .inspect_err(|error| self.engine().records.report(error, None, &id))?;
            Ok(state.map(|state| (id, state)))
        };
        let mut results = std::pin::pin!(ids.map(visit).buffer_unordered(CONCURRENCY));
        let (mut erasure, mut failure) = (Erasure::default(), None);
        while let Some(result) = results.next().await {
            match result {
                Ok(Some((_, state))) if state.expires() => erasure.erased += 1,
                Ok(Some((id, state))) => erasure.unfinished.push((id.key().to_owned(), state)),
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        erasure.unfinished.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        failure.map_or(Ok(erasure), Err)
    }

    /// Gives the state in which it left the record, if there is one.
    async fn erase_one(&self, id: &RecordId) -> Result<Option<State>, StoreError> {
        let records = &self.engine().records;
        while let Some(record) = records.read(id).await? {
            if !record.state.expires() {
                return Ok(Some(record.state));
            }
            let (head, scope) = Head::decode(&record.head)?;
            // An operator still has to find an unknown one, and does so by its scope.
            let scope = if record.state == State::Unknown { scope } else { "" };
            let update = Update {
                head: Some(Head { erased: true, ..Head::new([0; 32], head.terms) }.encode(scope)),
                request: Some(Bytes::new()),
                history: Some(HistoryChange::Replace(Bytes::new())),
                response: Some(reply::strip(&record.response)),
                ..Update::new(id.clone(), record.unchanged())
            };
            if records.update(update).await? {
                return Ok(Some(record.state));
            }
        }
        Ok(None)
    }
}
