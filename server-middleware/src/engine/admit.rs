//! From a key to an attempt, or to the reason why there is none.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::activity::Busy;
use super::clock::{StoreClock, backoff};
use super::lifecycle::{self, Meeting};
use super::signals::Reception;
use super::{Attempt, Engine, new_token};
use crate::format::{Fingerprint, Head, Terms};
use crate::store::{Claim, Claimed, Record, RecordId, State, StoreError, Token};

/// A request, as far as the engine cares.
pub(crate) struct Intake {
    pub(crate) id: RecordId,
    pub(crate) scope: String,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) terms: Terms,
    pub(crate) request: Bytes,
    /// How long ago the caller first sent it, if it says.
    pub(crate) age: Option<Duration>,
    /// How long to wait for another attempt's result.
    pub(crate) patience: Duration,
    /// Dies when the caller leaves, which ends that wait.
    pub(crate) caller: Option<Weak<()>>,
}

pub(crate) enum Admission {
    Run(Attempt),
    /// With the encoded response.
    Replay(State, Bytes),
    Reused,
    /// With how long it is sure to stay so.
    InProgress(Duration),
    Parked,
    Expired,
    /// The record is unfinished, and this route cannot take it over: it no longer has steps, or only observes.
    Stranded,
}

impl Intake {
    pub(super) fn head(&self) -> Head {
        Head::new(self.fingerprint, self.terms)
    }

    fn claim(&self, token: Token, lease: Duration) -> Claim {
        Claim {
            id: self.id.clone(),
            token,
            lease,
            head: self.head().encode(&self.scope),
            request: self.request.clone(),
        }
    }
}

impl Reception {
    pub(crate) fn of(intake: &Intake, admission: &Result<Admission, StoreError>) -> Self {
        match admission {
            Ok(Admission::Run(_)) if intake.terms.one_off => Self::Unkeyed,
            Ok(Admission::Run(attempt)) if attempt.is_resumed() => Self::Resumed,
            Ok(Admission::Run(_)) => Self::Fresh,
            Ok(Admission::Replay(..)) => Self::Replayed,
            Ok(Admission::Reused) => Self::Reused,
            Ok(Admission::InProgress(_)) => Self::InProgress,
            Ok(Admission::Parked) => Self::Parked,
            Ok(Admission::Expired | Admission::Stranded) => Self::Refused,
            Err(_) => Self::Unavailable,
        }
    }
}

impl Engine {
    /// An error means that the handler has not run. A claim whose answer was lost may still reach the completer.
    pub(crate) async fn admit(self: &Arc<Self>, intake: &Intake) -> Result<Admission, StoreError> {
        let admission = self.admit_uncounted(intake).await;
        let reception = Reception::of(intake, &admission);
        self.signals.request(reception);
        tracing::Span::current().record("onceward.result", reception.as_str());
        admission
    }

    pub(crate) async fn admit_uncounted(self: &Arc<Self>, intake: &Intake) -> Result<Admission, StoreError> {
        self.start_workers();
        let began = Instant::now();
        let (mut asked, mut polls, mut lost_races) = (began, 0, 0);
        loop {
            let busy =
                self.activity.begin().ok_or_else(|| StoreError::refused("this node is shutting down"))?;
            let admission = self.try_admit(intake, busy, asked).await;
            let admission =
                admission.inspect_err(|error| self.records.report(error, Some(&intake.scope), &intake.id))?;
            let is_patient = || !intake.patience.is_zero() && began.elapsed() < intake.patience;
            match admission {
                Some(Admission::InProgress(_)) | None if is_patient() => {
                    let pause = backoff(Duration::from_millis(5), Duration::from_millis(200), polls);
                    Box::pin(tokio::time::sleep_until((Instant::now() + pause).min(began + intake.patience)))
                        .await;
                    if intake.caller.as_ref().is_some_and(|caller| caller.strong_count() == 0) {
                        return Ok(Admission::InProgress(Duration::ZERO));
                    }
                    polls += 1;
                }
                Some(admission) => return Ok(admission),
                // Each lost race is another request's progress.
                None if lost_races >= 3 => return Ok(Admission::InProgress(Duration::ZERO)),
                None => lost_races += 1,
            }
            asked = Instant::now();
        }
    }

    /// Gives `None` if the record changed between reading and writing it.
    async fn try_admit(
        self: &Arc<Self>,
        intake: &Intake,
        busy: Busy,
        asked: Instant,
    ) -> Result<Option<Admission>, StoreError> {
        let record = if !intake.terms.entity && intake.age.is_some_and(|age| age >= intake.terms.retention) {
            match self.records.read(&intake.id).await? {
                Some(record) => record,
                None => return Ok(Some(Admission::Expired)),
            }
        } else {
            let token = new_token();
            match self.records.claim(&intake.id, intake.claim(token, self.settings.lease)).await {
                Ok(Claimed::Held(record)) => record,
                Ok(Claimed::Won(now)) => {
                    let clock = StoreClock::new(now, asked);
                    let owner = self.owner(intake.id.clone(), &intake.scope, token, intake.head(), clock);
                    return Ok(Some(Admission::Run(Attempt::fresh(owner, busy))));
                }
                Err(error) => {
                    self.release_lost(&error, &intake.id, token, State::NotDone, &intake.head(), None);
                    return Err(error);
                }
            }
        };
        let meeting = lifecycle::meet(&record, &Head::decode(&record.head)?.0, &intake.fingerprint);
        Ok(Some(match meeting {
            Meeting::Replay => Admission::Replay(record.state, record.response),
            Meeting::Reused => Admission::Reused,
            Meeting::InProgress(wait) => Admission::InProgress(wait),
            Meeting::Parked => Admission::Parked,
            meeting => return Box::pin(self.change_hands(intake, record, meeting, busy, asked)).await,
        }))
    }

    async fn change_hands(
        self: &Arc<Self>,
        intake: &Intake,
        record: Record,
        meeting: Meeting,
        busy: Busy,
        asked: Instant,
    ) -> Result<Option<Admission>, StoreError> {
        let clock = StoreClock::new(record.now, asked);
        match meeting {
            Meeting::Park(cause) => {
                Ok(self.park(&intake.id, &record, cause).await?.then_some(Admission::Parked))
            }
            Meeting::Restart => Ok(self.restart(intake, &record, clock, busy).await?.map(Admission::Run)),
            _ if intake.terms.observed => Ok(Some(Admission::Stranded)),
            _ if !intake.terms.resumable && self.is_stranded(&intake.id, &record)? => {
                Ok(Some(Admission::Stranded))
            }
            _ => Ok(self.take_over(&intake.id, &record, clock, busy, None).await?.map(Admission::Run)),
        }
    }
}
