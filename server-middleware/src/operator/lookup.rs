use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::{StreamExt, stream};
use onceward_protocol::Key;

use super::Inspection;
use crate::Idempotency;
use crate::store::{Query, RecordId, Selection, State, StoreError};

const PAGE: usize = 50;

/// One page of records.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The records. A page may be short, or empty, and not be the last.
    pub records: Vec<Inspection>,
    /// What to pass as `after` for the next page, if there may be one. It is safe in a URL.
    pub next: Option<String>,
    /// Why records are missing from this page: a shard is down, say, or a record cannot be read.
    pub errors: Vec<StoreError>,
}

impl Idempotency {
    /// Says where an operation stands, and changes nothing. `None` means that the key never arrived, or was reaped.
    pub async fn lookup(&self, scope: &str, key: &str) -> Result<Option<Inspection>, StoreError> {
        let Ok(key) = Key::new(key) else { return Ok(None) };
        let record = self.inspect(self.engine().namespace.id(scope, &key)).await?;
        // An erased record no longer holds its scope.
        Ok(record.map(|record| Inspection { scope: scope.to_owned(), ..record }))
    }

    /// Lets the completer take an abandoned record on its next pass, instead of leaving it to its caller first.
    /// Says whether it will.
    pub async fn wake(&self, record: &Inspection) -> Result<bool, StoreError> {
        self.engine().wake(&record.id, &record.record).await
    }

    /// Pages through the running, pending, parked or unknown records, up to 50 at a time.
    pub async fn list(&self, state: State, after: Option<&str>) -> Result<Listing, StoreError> {
        if !state.is_listed() {
            return Err(StoreError::invalid("finished and not-done records are found only by scope and key"));
        }
        let after = after
            .map(|after| URL_SAFE_NO_PAD.decode(after))
            .transpose()
            .map_err(|_| StoreError::malformed_cursor())?;
        let query = Query {
            selection: Selection::State(self.engine().namespace, state),
            after: after.map(Into::into),
            limit: PAGE,
        };
        let page = self.engine().records.list(query).await?;
        let next = page.next.map(|next| URL_SAFE_NO_PAD.encode(next));
        let mut listing = Listing { records: Vec::new(), next, errors: page.missed.into_iter().collect() };
        let mut records = stream::iter(page.ids).map(|id| self.inspect(id)).buffered(PAGE);
        while let Some(record) = records.next().await {
            match record {
                Ok(record) => listing.records.extend(record.filter(|record| record.state == state)),
                Err(error) => listing.errors.push(error),
            }
        }
        Ok(listing)
    }

    pub(crate) async fn inspect(&self, id: RecordId) -> Result<Option<Inspection>, StoreError> {
        self.engine().records.read(&id).await?.map(|record| Inspection::new(id, record)).transpose()
    }
}
