//! Atomic steps: the user's writes, the step's output and the fence check in one transaction.

use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::time::timeout;
use tower::BoxError;

use super::borrowed::Borrowed;
use super::recorder::{Reached, Recorder};
use super::{Operation, StepError, StepErrorKind};
use crate::engine::lifecycle::{Ending, Fault};
use crate::engine::{AlertKind, Boundary};
use crate::store::{PostgresStore, StoreError, Update};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// An [`Operation`] on PostgreSQL, which adds steps that commit the handler's own writes.
///
/// ```no_run
/// use axum::{Json, http::StatusCode, response::Response};
/// use onceward_server::{CallOutcome, PgOperation, StepError};
/// # use sqlx::PgConnection;
/// # #[derive(serde::Deserialize)] struct NewRide;
/// # async fn insert_ride(_: &mut PgConnection, _: &NewRide) -> sqlx::Result<i64> { Ok(1) }
/// # async fn charge(_: &str, _: i64) -> CallOutcome<String> { CallOutcome::NotDone }
/// # async fn attach(_: &mut PgConnection, _: i64, _: &str) -> sqlx::Result<StatusCode> { Ok(StatusCode::CREATED) }
///
/// async fn create_ride(mut op: PgOperation, Json(new): Json<NewRide>) -> Result<Response, StepError> {
///     let ride = op.atomic("ride_created", async |tx| insert_ride(tx, &new).await).await?;
///     let paid = op.foreign("charge_created").deduplicated(async |call| charge(call.key(), ride).await).await?;
///     op.finish(async |tx| attach(tx, ride, &paid).await).await
/// }
/// # let _: axum::Router = axum::Router::new().route("/", axum::routing::post(create_ride));
/// ```
///
/// `atomic` borrows the operation mutably, so no step of either kind can sit inside its transaction: the
/// compiler refuses it.
#[derive(Debug)]
pub struct PgOperation {
    operation: Operation,
    store: PostgresStore,
    time_limit: Duration,
}

/// A transaction's last write, and what the step gives once it has committed. Without a write it rolls back.
type Work<T> = Result<(Option<Update>, T), StepError>;

impl Operation {
    /// Adds atomic steps. Fails if the store cannot commit a handler's writes together with this record.
    pub fn postgres(self) -> Result<PgOperation, StepError> {
        let owner = &self.progress.owner;
        let Some(store) =
            owner.engine.records.transactions(&owner.id).and_then(|store| store.downcast_ref()).cloned()
        else {
            let detail = "atomic steps need a PostgresStore, or shards split by scope";
            owner.alert(AlertKind::Misconfigured, detail);
            return Err(StepError {
                step: "atomic".into(),
                kind: StepErrorKind::Unavailable,
                source: Some(detail.into()),
            });
        };
        Ok(PgOperation { operation: self, store, time_limit: TIME_LIMIT })
    }
}

impl PgOperation {
    /// Runs `work` in a transaction that also records its output, unless an earlier attempt has.
    ///
    /// An error rolls it back and leaves the record pending. A refusal that should be the final answer, such as a
    /// lack of funds, is an output:
    ///
    /// ```no_run
    /// # use axum::{http::StatusCode, response::{IntoResponse, Response}};
    /// # async fn withdraw(mut op: onceward_server::PgOperation) -> Result<Response, onceward_server::StepError> {
    /// let debit = "update accounts set balance = balance - 5 where id = 1 and balance >= 5";
    /// let debited = op.atomic("debited", async |tx| {
    ///     let rows = sqlx::query(debit).execute(&mut *tx).await?.rows_affected();
    ///     Ok::<_, sqlx::Error>(rows == 1) // `?` leaves the error's type open, so name it once.
    /// });
    /// if !debited.await? {
    ///     return Ok(StatusCode::PAYMENT_REQUIRED.into_response());
    /// }
    /// # Ok(StatusCode::OK.into_response()) }
    /// ```
    ///
    /// The transaction has the database's default isolation, and a durable commit.
    pub async fn atomic<T, E>(
        &mut self,
        name: impl Into<String>,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<T, E>,
    ) -> Result<T, StepError>
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>,
    {
        let progress = self.progress.clone();
        let step = Recorder::new(&progress, name.into());
        match step.reach()? {
            Reached::Recorded(output) => return Ok(output),
            Reached::Unfinished(recorded) if recorded.key.is_some() => {
                return Err(step.mismatch("it was a foreign step"));
            }
            Reached::Unfinished(_) => {}
        }
        let record = async |tx: &mut PgConnection| {
            let output = work(tx).await.map_err(|error| step.failed(error))?;
            let (event, output) = step.done(output).map_err(|why| step.failed(why))?;
            Ok((Some(step.leased_update(Some(&event))), output))
        };
        step.check_room()?;
        let output = self.transact(&step, record).await?;
        step.cross(Boundary::Recorded).await;
        Ok(output)
    }

    /// How long each later transaction may take, with its wait for a connection: 10 s by default, and never more
    /// than the run limit.
    pub fn set_time_limit(&mut self, limit: Duration) {
        self.time_limit = limit;
    }

    /// Commits `work` with the encoded response that it gives: as it is stored, and whole. With none, rolls back.
    #[cfg_attr(not(feature = "axum"), expect(dead_code, reason = "only `finish` calls it"))]
    pub(crate) async fn finish_with<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<(Option<(Bytes, Bytes)>, T), BoxError>,
    ) -> Result<T, StepError> {
        let progress = self.progress.clone();
        let step = Recorder::new(&progress, "finish".into());
        if progress.has_loose_steps() {
            return Err(step.stop(Fault::Failed, StepErrorKind::Stopped));
        }
        let record = async |tx: &mut PgConnection| {
            let (response, output) = work(tx).await.map_err(|error| step.failed(error))?;
            let (stored, whole) = response.unzip();
            Ok((
                stored.map(|stored| progress.owner.ending_update(&Ending::Finished, stored, Vec::new())),
                (whole, output),
            ))
        };
        let (whole, output) = self.transact(&step, record).await?;
        whole.into_iter().for_each(|whole| progress.commit(whole));
        step.cross(Boundary::Recorded).await;
        Ok(output)
    }

    async fn transact<T>(
        &mut self,
        step: &Recorder<'_>,
        work: impl AsyncFnOnce(&mut PgConnection) -> Work<T>,
    ) -> Result<T, StepError> {
        step.cross(Boundary::Begin).await;
        step.begin()?;
        let (owner, failed) = (&step.progress.owner, |error: sqlx::Error| step.failed(error));
        let limit = self.time_limit.min(owner.engine.settings.run_limit);
        let mut borrowed = Borrowed::default();
        let transaction = async {
            let connection = borrowed.acquire(self.store.pool()).await.map_err(failed)?;
            let mut tx = connection.begin_with(begin(limit)).await.map_err(failed)?;
            // Above read committed, a renewal after the snapshot would fail the last write, so renewals stop. If the
            // lease has to grow for that, a crash holds the key for longer, so the isolation is looked at first.
            let stops =
                limit <= owner.engine.settings.lease / 2 || has_snapshot(&mut tx).await.map_err(failed)?;
            // Either way, an owner that was paused finds out before it runs the user's statements.
            let pause = owner.pause_renewals(if stops { limit } else { Duration::ZERO }).await;
            let pause = pause.map_err(|error| step.failed(error))?.ok_or_else(|| step.fenced())?;
            let _pause = stops.then_some(pause);
            let (update, output) = work(&mut tx).await?;
            if let Some(update) = update {
                // The record is touched last, so that its row is locked only during the commit.
                write(step, &mut tx, update).await?;
                step.cross(Boundary::Transaction).await;
                tx.commit().await.map_err(failed)?;
            }
            Ok(output)
        };
        let result = timeout(limit, transaction)
            .await
            .map_err(|_| step.failed("the transaction ran past its time limit"))?;
        if result.is_ok() {
            borrowed.give_back();
            step.end();
        } else {
            borrowed.give_back_if_writable().await;
        }
        result
    }
}

/// The server's own limits free the locks even if this process is paused. Nothing here takes a snapshot, so the
/// user's first statement can still choose an isolation.
fn begin(limit: Duration) -> AssertSqlSafe<String> {
    let limit = limit.as_millis().clamp(1, i32::MAX as u128);
    AssertSqlSafe(format!(
        "begin; set local statement_timeout = {limit}; set local idle_in_transaction_session_timeout = {limit}"
    ))
}

/// Whether the whole transaction sees one snapshot.
async fn has_snapshot(tx: &mut PgConnection) -> sqlx::Result<bool> {
    let isolation: String = sqlx::query_scalar("show transaction_isolation").fetch_one(tx).await?;
    Ok(!isolation.starts_with("read "))
}

async fn write(step: &Recorder<'_>, tx: &mut PgConnection, update: Update) -> Result<(), StepError> {
    let records = &step.progress.owner.engine.records;
    let error = match PostgresStore::update_within(tx, records.seal.update(update)).await {
        Ok(written) => return step.written(Ok(written)),
        Err(error) => error,
    };
    match error.as_database_error().and_then(|error| error.code()).as_deref() {
        // Above read committed, this is also how a takeover shows.
        Some("40001") => step.written(records.update(step.leased_update(None)).await)?,
        Some("25P02") => {
            return Err(step.failed("one of its statements failed, and the error was not passed on"));
        }
        _ => records.failed(&StoreError::refused(error.to_string())),
    }
    Err(step.failed(error))
}

impl Deref for PgOperation {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.operation
    }
}
