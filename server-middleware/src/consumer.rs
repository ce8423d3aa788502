//! The engine without HTTP: for messages, jobs and gRPC calls that are delivered at least once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use onceward_protocol::{InvalidKey, Key};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::BoxError;
use tracing::Instrument;

use crate::engine::lifecycle::{Ending, Parking, Report};
use crate::engine::{Admission, Attempt, Engine, Intake, Settled, describe};
use crate::fingerprint::{self, Target};
use crate::format::reply::{self, Stored};
use crate::format::{Fingerprint, Terms, request};
use crate::{Idempotency, InvalidSetting, Operation, ParkCause};

const DAY: u64 = 24 * 3600;
/// Longer than brokers and webhook senders go on redelivering by default.
pub(crate) const REDELIVERY_WINDOW: Duration = Duration::from_secs(7 * DAY);
pub(crate) const REDELIVERY_RETENTION: Duration = Duration::from_secs(30 * DAY);
const MAX_OUTPUT_BYTES: usize = 8 << 20;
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
///     let ship = async |op: Operation| op.foreign("shipped").at_most_once(async |_| CallOutcome::Done(delivery)).await;
///     assert!(matches!(consumer.handle(message, ship).await, Verdict::Acknowledge { output: Some(0), .. }));
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct Consumer {
    engine: Arc<Engine>,
    terms: Terms,
}

/// What identifies one message.
#[derive(Debug, Clone)]
#[must_use]
pub struct Message {
    scope: String,
    key: Result<Key, InvalidKey>,
    fingerprint: Fingerprint,
}

/// What to tell the broker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Verdict<T> {
    /// The message has taken effect, and that is durable.
    #[non_exhaustive]
    Acknowledge {
        /// The handler's output. `None` only on a replay whose output was too large, was erased, or is of another type.
        output: Option<T>,
        /// Whether an earlier delivery did the work.
        replayed: bool,
    },
    /// It is in progress or unfinished, or the store is down. Deliver it again, no sooner than this.
    Redeliver(Duration),
    /// No delivery will change anything. Set it aside for a person.
    DeadLetter(DeadLetter),
}

/// Why a message cannot be handled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeadLetter {
    /// Its id is empty or blank.
    #[error("the message has no id")]
    NoId,
    /// Its id belongs to a message with another payload.
    #[error("the id was used for another payload")]
    IdReused,
    /// It may have taken effect, and its record is parked.
    #[error("the outcome is unknown")]
    OutcomeUnknown,
}

impl Message {
    /// A message whose id alone identifies it within its scope, such as a topic or a tenant.
    ///
    /// Use the id that the producer gave it: an offset changes when the producer sends again. An id that is no valid
    /// [`Key`] is stored as `sha256:` and a hash.
    pub fn new(scope: impl Into<String>, id: impl AsRef<[u8]>) -> Self {
        let key = match Key::new(&id) {
            Err(InvalidKey::TooLong | InvalidKey::NotPrintable) if !id.as_ref().trim_ascii().is_empty() => {
                let hex = fingerprint::opaque(id.as_ref()).map(|byte| format!("{byte:02x}")).concat();
                Key::new(format!("sha256:{hex}"))
            }
            key => key,
        };
        Self { scope: scope.into(), key, fingerprint: fingerprint::opaque(&[]) }
    }

    /// Also compares these bytes, so that an id that comes back with another payload is set aside.
    pub fn payload(self, payload: &[u8]) -> Self {
        Self { fingerprint: fingerprint::opaque(payload), ..self }
    }

    /// Like [`payload`](Self::payload), but member order, white space and escapes do not count.
    pub fn json(self, payload: &[u8]) -> Self {
        let target =
            Target { method: &Method::POST, uri: &Uri::default(), headers: &json_headers(), listed: &[] };
        Self { fingerprint: fingerprint::canonical(&target, payload), ..self }
    }
}

impl Idempotency {
    /// A consumer on this store and namespace. It resumes a message for 7 days, and remembers it for 30.
    pub fn consumer(&self) -> Consumer {
        let (retention, retry_window) = (REDELIVERY_RETENTION, REDELIVERY_WINDOW);
        let terms = Terms {
            resumable: true,
            one_off: false,
            observed: false,
            entity: false,
            completable: false,
            retention,
            retry_window,
        };
        Consumer { engine: self.engine().clone(), terms }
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
    /// An error means "try again": a refusal that no redelivery would change is an output. Dropping this future is
    /// like a crash, after which the message is in progress until its lease lapses.
    pub async fn handle<T, E>(
        &self,
        message: Message,
        handler: impl AsyncFnOnce(Operation) -> Result<T, E>,
    ) -> Verdict<T>
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>,
    {
        let Ok(key) = message.key else {
            self.engine.signals.request(crate::engine::signals::Reception::Refused);
            return Verdict::DeadLetter(DeadLetter::NoId);
        };
        let intake = Intake {
            id: self.engine.namespace.id(&message.scope, &key),
            scope: message.scope,
            fingerprint: message.fingerprint,
            terms: self.terms,
            request: request::label_only("message", key.as_str()),
            age: None,
            patience: Duration::ZERO,
            caller: None,
        };
        match self.engine.admit(&intake).await {
            Ok(Admission::Run(attempt)) => {
                run(attempt, handler).instrument(tracing::info_span!("consumer", key = key.as_str())).await
            }
            Ok(Admission::Replay(crate::store::State::Finished, stored)) => {
                Verdict::Acknowledge { output: decode(&stored), replayed: true }
            }
            Ok(Admission::Reused) => Verdict::DeadLetter(DeadLetter::IdReused),
            Ok(Admission::Replay(..) | Admission::Parked | Admission::Expired) => {
                Verdict::DeadLetter(DeadLetter::OutcomeUnknown)
            }
            Ok(Admission::InProgress(wait)) => Verdict::Redeliver(wait.max(PAUSE)),
            Ok(Admission::Stranded) | Err(_) => Verdict::Redeliver(PAUSE),
        }
    }
}

async fn run<T: Serialize, E: Into<BoxError>>(
    attempt: Attempt,
    handler: impl AsyncFnOnce(Operation) -> Result<T, E>,
) -> Verdict<T> {
    let Some(progress) = attempt.progress.clone() else { return Verdict::Redeliver(PAUSE) };
    let handled = async {
        handler(Operation { progress, max_response_bytes: MAX_OUTPUT_BYTES }).await.map_err(|error| {
            let detail = describe(&*error.into());
            tracing::warn!(error = detail, "the handler failed");
            Parking(ParkCause::HandlerFailed, detail)
        })
    };
    let result = attempt.run(pin!(handled)).await.flatten();
    let (standing, now) = (attempt.standing(), attempt.owner.clock.earliest());
    let (report, stored, output) = match result {
        Ok(output) => {
            attempt.alert_on_missed_step();
            (Report::Final, encode(&output), Some(output))
        }
        Err(crash) => (Report::Crash(crash), Bytes::new(), None),
    };
    let ending = attempt.conclude(&standing, report);
    match (attempt.settle(&ending, stored).await, ending) {
        (Settled::Durable, Ending::Finished) => Verdict::Acknowledge { output, replayed: false },
        (Settled::Durable, Ending::Parked(_)) => Verdict::DeadLetter(DeadLetter::OutcomeUnknown),
        (_, Ending::Pending(Some(until))) => Verdict::Redeliver(until.since(now)),
        _ => Verdict::Redeliver(PAUSE),
    }
}

/// An output is stored as a JSON response, so that operators read and resolve it like any other.
fn encode(output: &impl Serialize) -> Bytes {
    match serde_json::to_vec(output) {
        Ok(json) if json.len() <= MAX_OUTPUT_BYTES => {
            reply::encode(StatusCode::OK, &json_headers(), &json, None)
        }
        _ => reply::status_only(StatusCode::OK),
    }
}

fn decode<T: DeserializeOwned>(stored: &Bytes) -> Option<T> {
    let Ok(Stored::Whole(reply)) = reply::decode(stored) else { return None };
    serde_json::from_slice(reply.response.body()).ok()
}

fn json_headers() -> HeaderMap {
    HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))])
}

impl std::fmt::Debug for Consumer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Consumer").field(&self.terms).finish()
    }
}
