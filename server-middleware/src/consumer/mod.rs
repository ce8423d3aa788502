//! The engine without HTTP: for messages, jobs and gRPC calls that are delivered at least once.

mod message;
mod output;
mod verdict;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use message::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::BoxError;
use tracing::Instrument;
pub use verdict::{DeadLetter, Verdict};

use crate::engine::lifecycle::{Ending, Parking, Report};
use crate::engine::signals::Reception;
use crate::engine::{Admission, Attempt, Engine, Intake, Settled, describe, keep_watcher};
use crate::format::Terms;
use crate::{Idempotency, InvalidSetting, Operation, ParkCause, State};

/// The shortest wait before a redelivery.
const PAUSE: Duration = Duration::from_secs(1);

/// Makes a message take effect once, however often it is delivered. Made by [`Idempotency::consumer`].
///
/// As on a resumable route, a handler that fails or is cut short runs again on the next delivery. So put each of
/// its effects in a step.
///
/// ```
/// # use onceward_server::*;
/// # #[tokio::main] async fn main() {
/// let consumer = Idempotency::new(MemoryStore::new(), Scope::global()).consumer();
/// for delivery in 0..2 {
///     let message = Message::new("orders", "evt_1").json(br#"{"amount": 5}"#);
///     let ship = async move |op: Operation| {
///         op.foreign("shipped").at_most_once(async |_| CallOutcome::Done(delivery)).await
///     };
///     assert!(matches!(consumer.handle(message, ship).await, Verdict::Acknowledge { output: Some(0), .. }));
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct Consumer {
    engine: Arc<Engine>,
    terms: Terms,
}

impl Idempotency {
    /// A consumer on this store and namespace. It resumes a message for 7 days, and remembers it for 30.
    ///
    /// Each [`Message`] names its own scope. Routes in the same namespace share those scopes, so keep a topic's name
    /// apart from account ids, or give the consumer a [namespace](crate::Builder::namespace) of its own.
    pub fn consumer(&self) -> Consumer {
        Consumer { engine: self.engine().clone(), terms: Terms::REDELIVERED }
    }
}

impl Consumer {
    /// How long a handled message is remembered. It must outlast every redelivery.
    pub fn retention(mut self, retention: Duration) -> Result<Self, InvalidSetting> {
        self.terms.retention = retention;
        InvalidSetting::check_duration("retention", retention).map(|()| self)
    }

    /// How long after its first delivery a message can be resumed. Then it parks.
    pub fn retry_window(mut self, window: Duration) -> Result<Self, InvalidSetting> {
        self.terms.retry_window = window;
        InvalidSetting::check_duration("retry_window", window).map(|()| self)
    }

    /// Runs `handler`, unless the message has been handled or is being handled.
    ///
    /// An error means "try again": a refusal that no redelivery would change is an output.
    ///
    /// The handler outlives its caller, and so owns what it uses. Dropping this future, as a gRPC deadline or a
    /// `select!` does, cuts no call short. [`Idempotency::drain`] waits for it.
    pub async fn handle<T, E, Handled>(
        &self,
        message: Message,
        handler: impl FnOnce(Operation) -> Handled + Send + 'static,
    ) -> Verdict<T>
    where
        Handled: Future<Output = Result<T, E>> + Send + 'static,
        T: Serialize + DeserializeOwned + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let intake = match message.into_intake(&self.engine, self.terms) {
            Ok(intake) => intake,
            Err(why) => {
                self.engine.signals.request(Reception::Refused);
                return Verdict::DeadLetter(why);
            }
        };
        let span = tracing::info_span!("consumer", key = intake.id.key());
        let handler = |operation| async { handler(operation).await.map_err(Into::into) };
        let delivery =
            tokio::spawn(keep_watcher(deliver(self.engine.clone(), intake, handler).instrument(span)));
        delivery.await.unwrap_or(Verdict::Redeliver(PAUSE))
    }
}

async fn deliver<T, Handled>(
    engine: Arc<Engine>,
    intake: Intake,
    handler: impl FnOnce(Operation) -> Handled,
) -> Verdict<T>
where
    Handled: Future<Output = Result<T, BoxError>>,
    T: Serialize + DeserializeOwned,
{
    match engine.admit(&intake).await {
        Ok(Admission::Run(attempt)) => run(attempt, handler).await,
        Ok(Admission::Replay(State::Finished, stored)) => {
            Verdict::Acknowledge { output: output::decode(&stored), replayed: true }
        }
        Ok(Admission::Reused) => Verdict::DeadLetter(DeadLetter::IdReused),
        Ok(Admission::Replay(..) | Admission::Parked | Admission::Expired) => {
            Verdict::DeadLetter(DeadLetter::OutcomeUnknown)
        }
        Ok(Admission::InProgress(wait)) => Verdict::Redeliver(wait.max(PAUSE)),
        Ok(Admission::Stranded) | Err(_) => Verdict::Redeliver(PAUSE),
    }
}

async fn run<T, Handled>(attempt: Attempt, handler: impl FnOnce(Operation) -> Handled) -> Verdict<T>
where
    Handled: Future<Output = Result<T, BoxError>>,
    T: Serialize + DeserializeOwned,
{
    let Some(progress) = attempt.progress.clone() else { return Verdict::Redeliver(PAUSE) };
    let operation = Operation { progress: progress.clone(), max_response_bytes: output::MAX_BYTES };
    let handled = async {
        handler(operation).await.map_err(|error| {
            let detail = describe(&*error);
            tracing::warn!(error = detail, "the handler failed");
            Parking(ParkCause::HandlerFailed, detail)
        })
    };
    let result = attempt.run(pin!(handled)).await.flatten();
    let (standing, now) = (attempt.standing(), attempt.owner.clock.earliest());
    // A handler that is shared with a route may have finished the record itself.
    if let Some(committed) = progress.committed() {
        return Verdict::Acknowledge { output: output::decode(&committed), replayed: false };
    }
    let (report, stored, output) = match result {
        Ok(output) => (Report::Final, output::encode(&output), Some(output)),
        Err(crash) => (Report::Crash(crash), Bytes::new(), None),
    };
    if report == Report::Final && standing.fault.is_none() {
        attempt.alert_on_missed_step();
    }
    let ending = attempt.conclude(&standing, report);
    match (attempt.settle(&ending, stored).await, ending) {
        (Settled::Durable, Ending::Finished) => Verdict::Acknowledge { output, replayed: false },
        (Settled::Durable, Ending::Parked(_)) => Verdict::DeadLetter(DeadLetter::OutcomeUnknown),
        (_, Ending::Pending(Some(until))) => Verdict::Redeliver(until.since(now).max(PAUSE)),
        _ => Verdict::Redeliver(PAUSE),
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Consumer").field(&self.terms).finish()
    }
}
