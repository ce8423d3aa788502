//! Atomic steps: the user's writes, the step's output and the fence check in one transaction.

use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::recorder::{Reached, Recorder};
use super::{Operation, StepError, StepErrorKind};
use crate::engine::AlertKind;
use crate::engine::lifecycle::{Ending, Fault};
use crate::store::{PostgresStore, Update};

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
/// `atomic` borrows the operation mutably, so no step of either kind can sit inside its transaction.
#[derive(Debug)]
pub struct PgOperation {
    operation: Operation,
    store: PostgresStore,
    time_limit: Duration,
    /// The lease is known to have held at this instant.
    leased: Instant,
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
        Ok(PgOperation { leased: owner.clock.asked, operation: self, store, time_limit: TIME_LIMIT })
    }
}

impl PgOperation {
    /// Runs `work` in a transaction that also records its output, unless an earlier attempt has.
    ///
    /// An error rolls it back and leaves the record pending. A refusal that should be the final answer, such as a
    /// lack of funds, is an output. The transaction has the database's default isolation, and a durable commit.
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
        let step = Recorder { progress: &progress, name: name.into() };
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
        self.transact(&step, record).await
    }

    /// How long each later transaction may take, with its wait for a connection: 10 s by default.
    pub fn set_time_limit(&mut self, limit: Duration) {
        self.time_limit = limit;
    }

    /// Commits `work` with the encoded response that it gives: as it is stored, and whole. With none, rolls back.
    pub(crate) async fn finish_with<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<(Option<(Bytes, Bytes)>, T), BoxError>,
    ) -> Result<T, StepError> {
        let progress = self.progress.clone();
        let step = Recorder { progress: &progress, name: "finish".into() };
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
        Ok(output)
    }

    async fn transact<T>(
        &mut self,
        step: &Recorder<'_>,
        work: impl AsyncFnOnce(&mut PgConnection) -> Work<T>,
    ) -> Result<T, StepError> {
        step.begin()?;
        let (engine, began) = (&step.progress.owner.engine, Instant::now());
        // An owner that was paused finds out before it runs the user's statements, not after.
        if began - self.leased >= engine.settings.lease {
            step.written(engine.records.update(step.leased_update(None)).await)?;
        }
        let transaction = async {
            // The server's own limits free the locks even if this process is paused.
            let limit = self.time_limit.as_millis().clamp(1, i32::MAX as u128);
            let begin = format!(
                "begin; set local statement_timeout = {limit}; set local idle_in_transaction_session_timeout = {limit}"
            );
            let mut tx = self
                .store
                .pool()
                .begin_with(AssertSqlSafe(begin))
                .await
                .map_err(|error| step.failed(error))?;
            let (update, output) = work(&mut tx).await?;
            if let Some(update) = update {
                // The record is touched last, so that its row is locked only during the commit.
                step.written(
                    self.store
                        .update_within(&mut tx, engine.records.seal.update(update))
                        .await
                        .inspect_err(|error| engine.records.failed(error)),
                )?;
                tx.commit().await.map_err(|error| step.failed(error))?;
            }
            Ok(output)
        };
        let output = timeout(self.time_limit, transaction)
            .await
            .map_err(|_| step.failed("the transaction ran past its time limit"))??;
        self.leased = began;
        step.progress.end();
        Ok(output)
    }
}

impl Deref for PgOperation {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.operation
    }
}
