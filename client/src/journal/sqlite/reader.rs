//! Shared reads: the entries that were asked for during one query are read by the next.

use onceward_storage::queue::Size;

use super::{Shared, json};
use crate::JournalError;
use crate::journal::worker::Worker;
use crate::journal::{Entry, row};

const WAITING: Size = Size { items: 200_000, bytes: usize::MAX };

/// `json_each` numbers its rows in `key`.
const SQL: &str = "select asked.key, revision, state, entry.key, time_ms, data from json_each(?) asked \
                   cross join onceward_journal entry on owner = value ->> 0 and entry.id = value ->> 1";

type Place = (String, String);

#[derive(Debug)]
pub(super) struct Reader(Worker<Place, Option<row::Row>>);

impl Reader {
    pub(super) fn start(connection: Shared) -> Self {
        Self(Worker::start(|batches| async move {
            while let Some(batch) = batches.next().await {
                let (places, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                let mut found = read(&connection, &places).await;
                for (index, reply) in replies.into_iter().enumerate() {
                    _ = reply
                        .send(found.as_mut().map(|rows| rows[index].take()).map_err(|error| error.clone()));
                }
            }
        }))
    }

    pub(super) async fn get(&self, owner: &str, id: &str) -> Result<Option<Entry>, JournalError> {
        self.0.ask((owner.to_owned(), id.to_owned()), 0, WAITING).await?.map(row::entry).transpose()
    }
}

async fn read(connection: &Shared, places: &[Place]) -> Result<Vec<Option<row::Row>>, JournalError> {
    let mut rows = vec![None; places.len()];
    let query = sqlx::query_as::<_, (u16, _, _, _, _, _)>(SQL).bind(json(&places)?);
    for (index, revision, state, key, time_ms, data) in connection.rows(query).await? {
        rows[usize::from(index)] = Some((revision, state, key, time_ms, data));
    }
    Ok(rows)
}
