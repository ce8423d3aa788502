//! Writes to a record that someone else claimed. Each lands only if the record is as it was read.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::activity::Busy;
use super::attempt::new_token;
use super::clock::{StoreClock, backoff};
use super::lifecycle::{self, Meeting};
use super::{AlertKind, Attempt, Engine, Intake};
use crate::format::history::{self, Event};
use crate::format::{Head, ParkCause, reply};
use crate::store::{HistoryChange, Record, RecordId, State, StoreError, Timestamp, Transition, Update};

/// How the completer paces itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Completion {
    pub(crate) idle: Duration,
    pub(crate) max_attempts: u32,
    pub(crate) max_pause: Duration,
}

impl Engine {
    /// Starts a new life for a record under which nothing happened.
    pub(super) async fn restart(
        self: &Arc<Self>,
        intake: &Intake,
        record: &Record,
        clock: StoreClock,
        busy: Busy,
    ) -> Result<Option<Attempt>, StoreError> {
        let (head, token) = (intake.head(), new_token());
        let update = Update {
            transition: Some(Transition { restart: true, ..lifecycle::lease(token, self.settings.lease) }),
            head: Some(head.encode(&intake.scope)),
            request: Some(intake.request.clone()),
            ..Update::new(intake.id.clone(), record.unchanged())
        };
        let won = self.records.update(update).await;
        let won = won
            .inspect_err(|error| self.release_lost(error, &intake.id, token, State::NotDone, &head, None))?;
        Ok(won
            .then(|| Attempt::fresh(self.owner(intake.id.clone(), &intake.scope, token, head, clock), busy)))
    }

    pub(super) async fn take_over(
        self: &Arc<Self>,
        id: &RecordId,
        record: &Record,
        clock: StoreClock,
        busy: Busy,
        completion: Option<Completion>,
    ) -> Result<Option<Attempt>, StoreError> {
        let ((mut head, scope), token) = (Head::decode(&record.head)?, new_token());
        let steps = history::steps(&history::decode(&record.history)?);
        let pause =
            completion.map_or(Duration::ZERO, |pace| backoff(pace.idle, pace.max_pause, head.completions));
        head.completions += u32::from(completion.is_some());
        let update = Update {
            transition: Some(lifecycle::lease(token, self.settings.lease)),
            head: completion.map(|_| head.encode(scope)),
            ..Update::new(id.clone(), record.unchanged())
        };
        let won = self.records.update(update).await;
        let won = won
            .inspect_err(|error| self.release_lost(error, id, token, State::Pending, &head, Some(record)))?;
        Ok(won.then(|| {
            self.signals.takeover(completion.is_some());
            let mut owner = self.owner(id.clone(), scope, token, head, clock);
            (owner.started, owner.pause) = (record.started, pause);
            Attempt::resumed(owner, busy, steps, record.history.len())
        }))
    }

    /// Takes a record for the completer if it is still abandoned, and gives its kept request too.
    pub(crate) async fn take_abandoned(
        self: &Arc<Self>,
        id: &RecordId,
        pace: Completion,
    ) -> Result<Option<(Attempt, Bytes)>, StoreError> {
        self.start_workers();
        let (Some(busy), asked) = (self.activity.begin(), Instant::now()) else { return Ok(None) };
        let Some(record) = self.records.read(id).await? else { return Ok(None) };
        let (clock, (head, _)) = (StoreClock::new(record.now, asked), Head::decode(&record.head)?);
        if record.wake.is_none_or(|wake| wake > record.now - pace.idle) {
            return Ok(None);
        }
        let cause = match lifecycle::meet(&record, &head, &head.fingerprint) {
            Meeting::TakeOver if head.completions >= pace.max_attempts => ParkCause::CompleterGaveUp,
            Meeting::TakeOver => {
                let attempt = self.take_over(id, &record, clock, busy, Some(pace)).await?;
                return Ok(attempt.map(|attempt| (attempt, record.request)));
            }
            Meeting::Park(cause) => cause,
            _ => return Ok(None),
        };
        self.park(id, &record, cause).await.map(|_| None)
    }

    /// Lets the completer take a record at once, if its attempt has gone. Says whether it now can.
    pub(crate) async fn wake(&self, id: &RecordId, record: &Record) -> Result<bool, StoreError> {
        let (head, _) = Head::decode(&record.head)?;
        if !head.terms.completable || lifecycle::meet(record, &head, &head.fingerprint) != Meeting::TakeOver {
            return Ok(false);
        }
        // Only the wait for the caller is cut short. A poller must not use up the attempts by skipping the backoff.
        match record.wake {
            Some(Timestamp::EPOCH) => Ok(true),
            Some(wake) if wake > record.now => Ok(false),
            _ => self.release_lapsed(id, record, &head, Timestamp::EPOCH).await,
        }
    }

    /// The token stays, so that an owner that was only slow can still record what it learnt.
    pub(super) async fn release_lapsed(
        &self,
        id: &RecordId,
        record: &Record,
        head: &Head,
        wake: Timestamp,
    ) -> Result<bool, StoreError> {
        let transition = lifecycle::leave(State::Pending, record.token, &head.terms, record.started, wake);
        self.records
            .update(Update { transition: Some(transition), ..Update::new(id.clone(), record.unchanged()) })
            .await
    }

    /// The token stays, so that an owner that was only slow can still settle.
    pub(super) async fn park(
        &self,
        id: &RecordId,
        record: &Record,
        cause: ParkCause,
    ) -> Result<bool, StoreError> {
        let (head, scope) = Head::decode(&record.head)?;
        if head.terms.observed {
            let transition =
                Some(lifecycle::leave(State::Unknown, record.token, &head.terms, record.started, record.now));
            let response = Some(reply::status_only(reply::NO_RESPONSE));
            return self
                .records
                .update(Update { transition, response, ..Update::new(id.clone(), record.unchanged()) })
                .await;
        }
        let event = Event::Parked { cause, detail: String::new(), at: record.now };
        let update = Update {
            transition: Some(lifecycle::leave(
                State::Parked,
                record.token,
                &head.terms,
                record.started,
                record.now,
            )),
            history: Some(HistoryChange::Append(history::encode([&event]))),
            ..Update::new(id.clone(), record.unchanged())
        };
        let result = self.records.update(update).await;
        // A write whose answer was lost may have parked it, and nobody would come back to say so.
        if result
            .as_ref()
            .map_or_else(|error| error.kind() == crate::store::StoreErrorKind::Unknown, |parked| *parked)
        {
            self.alerts.raise(AlertKind::Parked(cause), Some(scope), Some(id.key()), "");
        }
        result
    }

    /// Whether the record has steps, which a route without any would do again. Raises an alert if so.
    pub(super) fn is_stranded(&self, id: &RecordId, record: &Record) -> Result<bool, StoreError> {
        let stranded = !history::steps(&history::decode(&record.history)?).is_empty();
        if stranded {
            let (_, scope) = Head::decode(&record.head)?;
            let detail = "the record has steps, and its route is no longer resumable";
            self.alerts.raise(AlertKind::StepMismatch, Some(scope), Some(id.key()), detail);
        }
        Ok(stranded)
    }
}
