//! Foreign steps: a call to another system, with its intent on record before it leaves.

use std::fmt;
use std::time::Duration;

use onceward_protocol::CallOutcome;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::recorder::{Reached, Recorder};
use super::{StepError, StepErrorKind, derived_key};
use crate::engine::lifecycle::Fault;
use crate::engine::{Boundary, Progress};
use crate::format::ParkCause;
use crate::format::history::{Doubt, Event};

const TIMEOUT: Duration = Duration::from_secs(30);
const PROVIDER_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// A call that has yet to say how it recovers if it is lost. It holds no connection to the store.
///
/// | The provider | Declare | A lost call is |
/// | --- | --- | --- |
/// | deduplicates by key | [`deduplicated`](Self::deduplicated) | sent again under the same key |
/// | can be asked about a key | [`queryable`](Self::queryable) | asked about, and sent again only if provably not done |
/// | does neither | [`at_most_once`](Self::at_most_once) | parked, for a person |
#[must_use = "a step does nothing until it is given its call"]
pub struct Foreign<'a> {
    step: Recorder<'a>,
    timeout: Duration,
}

/// What a foreign step's closure is given.
#[derive(Debug, Clone)]
pub struct Call {
    key: String,
    deadline: Instant,
}

impl Call {
    /// The key to pass downstream. It has the form of a UUID, and is the same on every attempt.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// When the closure is cancelled and the call counts as lost.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}

impl<'a> Foreign<'a> {
    pub(super) fn new(progress: &'a Progress, name: String) -> Self {
        Self { step: Recorder::new(progress, name), timeout: TIMEOUT }
    }

    /// How long the call may take: 30 s by default, and never more than the run limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The provider does the work once per key, and remembers a key for 24 hours or more.
    pub async fn deduplicated<T>(self, send: impl AsyncFnOnce(Call) -> CallOutcome<T>) -> Result<T, StepError>
    where
        T: Serialize + DeserializeOwned,
    {
        self.deduplicated_for(PROVIDER_WINDOW, send).await
    }

    /// The provider does the work once per key, and remembers a key for `window`. A later resend parks instead.
    pub async fn deduplicated_for<T>(
        self,
        window: Duration,
        send: impl AsyncFnOnce(Call) -> CallOutcome<T>,
    ) -> Result<T, StepError>
    where
        T: Serialize + DeserializeOwned,
    {
        let (key, doubt) = match self.open().await? {
            Opened::Recorded(output) => return Ok(output),
            Opened::Begun(key, doubt) => (key, doubt),
        };
        let call = self.call(key);
        if doubt.is_some_and(|doubt| {
            self.step.progress.owner.clock.latest_at(call.deadline) >= doubt.since + window
        }) {
            return Err(self.step.park(ParkCause::ProviderWindowSpent, ""));
        }
        self.send(call, send).await?.ok_or_else(|| self.lost())
    }

    /// The provider can say what became of a key.
    ///
    /// `ask` runs once a lost call's deadline and `margin` have passed: make the margin longer than a request can
    /// linger on its way to the provider's records. It must give [`CallOutcome::NotDone`] only on proof. An error
    /// or an empty answer is [`CallOutcome::Lost`], and leaves the record pending.
    pub async fn queryable<T>(
        self,
        margin: Duration,
        send: impl AsyncFnOnce(Call) -> CallOutcome<T>,
        ask: impl AsyncFnOnce(Call) -> CallOutcome<T>,
    ) -> Result<T, StepError>
    where
        T: Serialize + DeserializeOwned,
    {
        let (key, doubt) = match self.open().await? {
            Opened::Recorded(output) => return Ok(output),
            Opened::Begun(key, doubt) => (key, doubt),
        };
        if let Some(doubt) = doubt {
            let quiet = doubt.deadline + margin;
            if self.step.progress.owner.clock.earliest() < quiet && self.step.progress.calls_can_linger() {
                return Err(self.step.stop(Fault::Wait(quiet), StepErrorKind::Waiting));
            }
            let query = self.call(key.clone());
            let event = match self
                .classify(timeout_at(query.deadline, ask(query)).await.unwrap_or(CallOutcome::Lost))?
            {
                Answer::Done(event, output) => return self.finish(event).await.map(|()| output),
                Answer::NotDone => Event::Cleared { step: self.step.name.clone() },
                Answer::Lost => return Err(self.lost()),
            };
            self.step.record(event).await?;
        }
        self.send(self.call(key), send).await?.ok_or_else(|| self.lost())
    }

    /// The provider offers nothing, so a lost call parks the record. One that was provably not done is made again.
    pub async fn at_most_once<T>(self, send: impl AsyncFnOnce(Call) -> CallOutcome<T>) -> Result<T, StepError>
    where
        T: Serialize + DeserializeOwned,
    {
        let output = match self.open().await? {
            Opened::Recorded(output) => Some(output),
            Opened::Begun(key, None) => self.send(self.call(key), send).await?,
            Opened::Begun(_, Some(_)) => None,
        };
        output.ok_or_else(|| self.step.park(ParkCause::CallLost, ""))
    }

    async fn open<T: DeserializeOwned>(&self) -> Result<Opened<T>, StepError> {
        let step = match self.step.reach()? {
            Reached::Recorded(output) => return Ok(Opened::Recorded(output)),
            Reached::Unfinished(step) => step,
        };
        self.step.begin_beside_others().await?;
        let owner = &self.step.progress.owner;
        let namespace = &owner.engine.settings.namespace;
        let derive = || {
            derived_key::derive(
                namespace,
                &owner.scope,
                owner.id.key(),
                &owner.head.fingerprint,
                &self.step.name,
            )
        };
        Ok(Opened::Begun(step.key.clone().unwrap_or_else(derive), step.doubt()))
    }

    fn call(&self, key: String) -> Call {
        Call {
            key,
            deadline: Instant::now() + self.timeout.min(self.step.progress.owner.engine.settings.run_limit),
        }
    }

    /// Records the intent, makes the call, and records what it came to. Gives `None` if it was lost.
    async fn send<T>(
        &self,
        call: Call,
        send: impl AsyncFnOnce(Call) -> CallOutcome<T>,
    ) -> Result<Option<T>, StepError>
    where
        T: Serialize + DeserializeOwned,
    {
        let (owner, name) = (&self.step.progress.owner, &self.step.name);
        let (at, deadline) = (owner.clock.earliest(), owner.clock.latest_at(call.deadline));
        // An attempt makes at most one call per step, so its token tells its call from others.
        let number = owner.token.0;
        let intent = Event::Intent { step: name.clone(), call: number, key: call.key.clone(), at, deadline };
        let written = owner.engine.records.update(self.step.leased_update(Some(&intent))).await;
        if written.is_err() {
            // The intent may be on record, and its call never leaves.
            self.step.progress.save_later(Event::NotDone { step: name.clone(), call: number });
        }
        self.step.written(written)?;
        self.step.cross(Boundary::Intent).await;

        let outcome = match Instant::now() < call.deadline {
            true => timeout_at(call.deadline, send(call)).await.unwrap_or(CallOutcome::Lost),
            false => CallOutcome::NotDone,
        };
        self.step.cross(Boundary::Call).await;
        match self.classify(outcome)? {
            Answer::Done(event, output) => self.finish(event).await.map(|()| Some(output)),
            Answer::NotDone => {
                self.step.progress.fail(Fault::Failed);
                self.finish(Event::NotDone { step: name.clone(), call: number }).await?;
                Err(self.step.error(StepErrorKind::NotDone, None))
            }
            Answer::Lost => Ok(None),
        }
    }

    fn classify<T: Serialize + DeserializeOwned>(
        &self,
        outcome: CallOutcome<T>,
    ) -> Result<Answer<T>, StepError> {
        match outcome {
            CallOutcome::Done(output) => match self.step.done(output) {
                Ok((event, output)) => Ok(Answer::Done(event, output)),
                Err(why) => Err(self.step.park(ParkCause::StepNotRecordable, why)),
            },
            CallOutcome::NotDone => Ok(Answer::NotDone),
            CallOutcome::Lost => Ok(Answer::Lost),
            CallOutcome::Unrecognized(answer) => Err(self.step.park(ParkCause::UnrecognizedAnswer, &answer)),
        }
    }

    async fn finish(&self, event: Event) -> Result<(), StepError> {
        self.step.record(event).await?;
        self.step.end();
        self.step.cross(Boundary::Recorded).await;
        Ok(())
    }

    fn lost(&self) -> StepError {
        tracing::warn!(step = self.step.name, "a call was lost");
        self.step.stop(Fault::Failed, StepErrorKind::Lost)
    }
}

enum Opened<T> {
    Recorded(T),
    /// With the derived key, and the calls that may already have happened.
    Begun(String, Option<Doubt>),
}

enum Answer<T> {
    Done(Event, T),
    NotDone,
    Lost,
}

impl fmt::Debug for Foreign<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Foreign").field("name", &self.step.name).field("timeout", &self.timeout).finish()
    }
}
