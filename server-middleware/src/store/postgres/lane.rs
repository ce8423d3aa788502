//! One connection that takes batches from the queue, and decides what each failure proves.

use std::sync::Arc;
use std::time::Duration;

use onceward_storage::postgres::dedicated_connection;
use onceward_storage::queue::Queue;
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use sqlx::{Connection, PgConnection, PgPool};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::batch::{self, Answer, Call};
use crate::store::StoreError;

/// A connection that has been idle this long is pinged first, as the server or a firewall may have closed it.
const IDLE: Duration = Duration::from_secs(1);

pub(super) struct Job {
    pub(super) call: Call,
    /// The call goes back with its answer, in case it has to ask again.
    pub(super) reply: oneshot::Sender<Result<(Answer, Call), StoreError>>,
}

struct Lane {
    pool: PgPool,
    /// With the time of its last use. It is out while in use, so a failure or a dropped future closes it.
    connection: Option<(PgConnection, Instant)>,
    /// The database's default isolation has failed a batch, so batches name their own, at two more round trips.
    names_isolation: bool,
}

enum Failure {
    /// Rolled back, perhaps because of one call.
    OneCall(sqlx::Error),
    /// Rolled back, for a conflict with another transaction.
    Conflict,
    Everything(StoreError),
}

pub(super) async fn serve(pool: PgPool, queue: Arc<Queue<Job>>) {
    let mut lane = Lane { pool, connection: None, names_isolation: false };
    let mut grace = Duration::ZERO;
    while let Some(jobs) = queue.next_batch().await {
        let mut parts = vec![jobs];
        while let Some(mut jobs) = parts.pop() {
            jobs.retain(|job| !job.reply.is_closed());
            if jobs.is_empty() {
                continue;
            }
            let (calls, mut replies): (Vec<_>, Vec<_>) =
                jobs.into_iter().map(|job| (job.call, job.reply)).unzip();
            let result = tokio::select! {
                biased;
                result = lane.run(&calls) => result,
                // A silent connection is given up, but ever less readily: each may leave a stuck backend behind.
                () = abandoned(&mut replies, grace) => {
                    grace = (grace * 2).clamp(Duration::from_secs(1), Duration::from_secs(60));
                    continue;
                }
            };
            grace = Duration::ZERO;
            let jobs = calls.into_iter().zip(replies).map(|(call, reply)| Job { call, reply });
            parts.extend(deliver(jobs.collect(), result));
        }
    }
}

async fn abandoned<T>(replies: &mut [oneshot::Sender<T>], grace: Duration) {
    for reply in replies {
        reply.closed().await;
    }
    sleep(grace + Duration::from_millis(250)).await;
}

/// Answers the jobs, or gives them back in halves so that a bad call ends up failing alone.
fn deliver(mut jobs: Vec<Job>, result: Result<Vec<Answer>, Failure>) -> Vec<Vec<Job>> {
    let error = match result {
        Ok(answers) => {
            jobs.into_iter()
                .zip(answers)
                .for_each(|(job, answer)| _ = job.reply.send(Ok((answer, job.call))));
            return Vec::new();
        }
        Err(Failure::OneCall(_) | Failure::Conflict) if jobs.len() > 1 => {
            return vec![jobs.split_off(jobs.len() / 2), jobs];
        }
        Err(Failure::Conflict) => return deliver(jobs, Ok(vec![Answer::Again])),
        Err(Failure::OneCall(error)) => StoreError::refused(error),
        Err(Failure::Everything(error)) => error,
    };
    jobs.into_iter().for_each(|job| _ = job.reply.send(Err(error.clone())));
    Vec::new()
}

impl Lane {
    async fn run(&mut self, calls: &[Call]) -> Result<Vec<Answer>, Failure> {
        let mut connection =
            self.connect().await.map_err(|error| Failure::Everything(StoreError::refused(error)))?;
        let result = match self.commit(&mut connection, &calls.iter().collect::<Vec<_>>()).await {
            Ok(answers) => Ok(answers),
            Err(error) => match rolled_back(&error) {
                None => return Err(Failure::Everything(StoreError::unknown(error))),
                Some("40001") => {
                    self.names_isolation = true;
                    Err(Failure::Conflict)
                }
                Some("40P01" | "55P03") => Err(Failure::Conflict),
                // Bad data, a constraint, a limit, or an exception from a trigger.
                Some(code) if ["22", "23", "54", "P0", "XX"].iter().any(|class| code.starts_with(class)) => {
                    Err(Failure::OneCall(error))
                }
                // Read-only, for one: a new connection may reach the new primary.
                Some(_) => return Err(Failure::Everything(StoreError::refused(error))),
            },
        };
        self.connection = Some((connection, Instant::now()));
        result
    }

    async fn connect(&mut self) -> sqlx::Result<PgConnection> {
        if let Some((mut connection, used)) = self.connection.take()
            && (used.elapsed() < IDLE || connection.ping().await.is_ok())
        {
            return Ok(connection);
        }
        dedicated_connection(&self.pool).await
    }

    async fn commit(&self, connection: &mut PgConnection, calls: &[&Call]) -> sqlx::Result<Vec<Answer>> {
        if !self.names_isolation {
            return batch::run(connection, calls).await;
        }
        let mut tx = connection.begin_with("begin isolation level read committed").await?;
        let answers = batch::run(&mut tx, calls).await;
        if answers.is_ok() {
            tx.commit().await?
        } else {
            tx.rollback().await?
        }
        answers
    }
}

/// The error's code, if it proves a rollback. A fatal error does not, nor does a pooler's: it may follow the commit.
fn rolled_back(error: &sqlx::Error) -> Option<&str> {
    let error: &PgDatabaseError = error.as_database_error()?.try_downcast_ref()?;
    (error.severity() == PgSeverity::Error && !error.code().starts_with("08")).then(|| error.code())
}
