//! An entry that is written in the caller's own PostgreSQL transaction, and sent after the commit.

use std::fmt;

use onceward_storage::postgres::DURABLE_COMMIT;
use sqlx::{Executor, PgConnection};

use super::OperationId;
use super::book::Races;
use super::life::Wish;
use crate::journal::{State, postgres};
use crate::request::{Prepared, Volatile};
use crate::{Client, Error, RequestBuilder, Response};

/// A request that is in the journal if its transaction commits.
#[must_use = "send it after the commit, or leave it to `Client::resume`"]
pub struct Staged {
    client: Client,
    id: OperationId,
    volatile: Volatile,
}

impl RequestBuilder {
    /// Writes the entry in your transaction, so that your rows and the duty to pay commit together.
    ///
    /// The operation needs a [name](Self::operation), and the client's journal must be a
    /// [`PostgresJournal`](crate::PostgresJournal) on the same database and schema. If the process dies after
    /// the commit, [`Client::resume`] sends the request.
    ///
    /// ```no_run
    /// # async fn pay(client: onceward_client::Client, pool: sqlx::PgPool) -> Result<(), Box<dyn std::error::Error>> {
    /// let mut tx = pool.begin().await?;
    /// sqlx::query("update invoices set approved = true where id = 42").execute(&mut *tx).await?;
    /// let payment = client.post("/charges").operation("invoice-42").body("…").stage(&mut tx).await?;
    /// tx.commit().await?;
    /// let response = payment.send().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn stage(self, tx: &mut PgConnection) -> Result<Staged, Error> {
        let (client, draft) = self.finish()?;
        let Prepared { request, volatile, name, own_key } = draft.freeze(&client.0).await?;
        let name = name.ok_or_else(|| Error::invalid("a staged request needs a name: call `operation`"))?;
        let (slot, wish) = (client.0.book.slot(OperationId::Name(name)), Wish::new(request, own_key));
        let staged = slot.entry(State::Staged, wish.key.clone(), &wish.request);
        let mut races = Races::default();
        postgres::timed(tx.execute(DURABLE_COMMIT)).await?;
        while !postgres::insert(tx, &slot.book.owner, &slot.stored_id, &staged).await? {
            if let Some(entry) = postgres::get(&mut *tx, &slot.book.owner, &slot.stored_id).await? {
                slot.check_same(&entry, &wish)?;
                break;
            }
            races.lost().await?;
        }
        Ok(Staged { id: slot.id, client, volatile })
    }
}

impl Staged {
    /// Sends the request as [`RequestBuilder::send`] does.
    ///
    /// If the transaction has not committed, nothing is sent and the error is [`Error::NotPending`].
    pub async fn send(self) -> Result<Response, Error> {
        let client = &self.client.0;
        let (slot, span) = (client.book.slot(self.id), client.span());
        let call = async {
            let start =
                slot.restart(State::Begun).await?.ok_or_else(|| Error::NotPending(slot.id.clone()))?;
            client.drive(&slot, start, &self.volatile, &client.http, &span).await
        };
        client.observe(&span, std::pin::pin!(call)).await
    }
}

impl fmt::Debug for Staged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Staged").field("id", &self.id).finish_non_exhaustive()
    }
}
