//! One connection that takes batches from the queue, and decides what each failure proves.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use onceward_storage::queue::Queue;
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use sqlx::{Connection, PgConnection, PgPool};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::batch::{self, Answer, Call};
use super::link::Link;
use crate::store::StoreError;

/// A node that freezes before its commit must not keep its rows locked.
const BEGIN: &str =
    "begin isolation level read committed; set local idle_in_transaction_session_timeout = '5s'";
/// How long connecting goes on after the last caller has left, so that it can be slower than their timeout.
const CONNECT_GRACE: Duration = Duration::from_secs(2);
/// The same for a statement. It doubles while statements keep hanging, since each may leave a stuck backend behind.
const GRACE: Range<Duration> = Duration::from_millis(250)..Duration::from_secs(30);

pub(super) struct Job {
    pub(super) call: Call,
    pub(super) reply: Reply,
}

/// The call goes back with its answer, in case it has to ask again.
type Reply = oneshot::Sender<Result<(Answer, Call), StoreError>>;

struct Lane {
    link: Link,
    grace: Duration,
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

/// Runs until the store is dropped or its pool is closed.
pub(super) async fn serve(pool: PgPool, queue: Arc<Queue<Job>>) {
    let mut pool_closed = pool.close_event();
    let mut lane = Lane { link: Link::new(pool), grace: GRACE.start, names_isolation: false };
    while let Ok(Some(jobs)) = pool_closed.do_until(queue.next_batch()).await {
        metrics::histogram!("onceward_store_batch_size", "store" => "postgres").record(jobs.len() as f64);
        let mut parts = vec![jobs];
        while let Some(jobs) = parts.pop() {
            parts.extend(lane.attempt(jobs).await);
        }
    }
    queue.close();
    while let Some(jobs) = queue.next_batch().await {
        fail(jobs, &StoreError::refused(sqlx::Error::PoolClosed));
    }
    lane.link.close().await;
}

/// Gives the work's result, unless every caller has been gone for `grace`.
async fn while_wanted<'a, T>(
    replies: impl Iterator<Item = &'a mut Reply>,
    grace: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let abandoned = async {
        for reply in replies {
            reply.closed().await;
        }
        sleep(grace).await;
    };
    tokio::select! {
        biased;
        result = work => Some(result),
        () = abandoned => None,
    }
}

/// Answers the jobs, or gives them back in halves so that a bad call ends up failing alone. Those whose records were
/// left out come back together: a batch of them writes nothing, and so has more room.
fn deliver(mut jobs: Vec<Job>, result: Result<Vec<Answer>, Failure>) -> Vec<Vec<Job>> {
    let error = match result {
        Ok(answers) => {
            let mut left_out = Vec::new();
            for (job, answer) in jobs.into_iter().zip(answers) {
                match answer {
                    Answer::LeftOut => left_out.push(job),
                    answer => _ = job.reply.send(Ok((answer, job.call))),
                }
            }
            return if left_out.is_empty() { Vec::new() } else { vec![left_out] };
        }
        Err(Failure::OneCall(_) | Failure::Conflict) if jobs.len() > 1 => {
            return vec![jobs.split_off(jobs.len() / 2), jobs];
        }
        Err(Failure::Conflict) => return deliver(jobs, Ok(vec![Answer::Again])),
        Err(Failure::OneCall(error)) => StoreError::refused(error),
        Err(Failure::Everything(error)) => error,
    };
    fail(jobs, &error);
    Vec::new()
}

fn fail(jobs: Vec<Job>, error: &StoreError) {
    jobs.into_iter().for_each(|job| _ = job.reply.send(Err(error.clone())));
}

impl Lane {
    /// Sends the jobs once, and gives back the parts that have to be sent again.
    async fn attempt(&mut self, mut jobs: Vec<Job>) -> Vec<Vec<Job>> {
        let replies = jobs.iter_mut().map(|job| &mut job.reply);
        let connection = match while_wanted(replies, CONNECT_GRACE, self.link.take()).await {
            Some(Ok(connection)) => connection,
            Some(Err(error)) => return deliver(jobs, Err(Failure::Everything(StoreError::refused(error)))),
            None => return Vec::new(),
        };
        // A claim that commits after its caller has left would hold its key for nobody.
        jobs.retain(|job| !job.reply.is_closed());
        if jobs.is_empty() {
            self.link.put_back(connection);
            return Vec::new();
        }
        let (calls, replies): (Vec<_>, Vec<_>) =
            jobs.iter_mut().map(|job| (&job.call, &mut job.reply)).unzip();
        let Some(result) = while_wanted(replies.into_iter(), self.grace, self.run(connection, &calls)).await
        else {
            self.grace = GRACE.end.min(self.grace * 2);
            return Vec::new();
        };
        self.grace = GRACE.start;
        deliver(jobs, result)
    }

    async fn run(&mut self, mut connection: PgConnection, calls: &[&Call]) -> Result<Vec<Answer>, Failure> {
        let result = match self.commit(&mut connection, calls).await {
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
        self.link.put_back(connection);
        result
    }

    async fn commit(&self, connection: &mut PgConnection, calls: &[&Call]) -> sqlx::Result<Vec<Answer>> {
        if !self.names_isolation {
            return batch::run(connection, calls).await;
        }
        let mut tx = connection.begin_with(BEGIN).await?;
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
