//! The state machine. Nothing here reads a clock or a store.
//!
//! ```text
//!             claim                  settle
//!   (none) ----------> running ----------------> finished or unknown ---- retention ----> reaped
//!                      |  ^  \
//!   not done, pending  |  |   \  unknown                  resolve
//!                      v  |    `-----------> parked -----------------> finished or released
//!                    released   (a retry claims it again)
//! ```

use std::time::Duration;

use onceward_protocol::Outcome;

use crate::format::{Fingerprint, Head, ParkCause, Terms};
use crate::store::{Due, Record, State, Timestamp, Token, Transition};

/// What to do with a request whose key has a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meeting {
    Replay,
    Reused,
    /// With how long it is sure to stay so.
    InProgress(Duration),
    Parked,
    Park(ParkCause),
    /// Resume it under its stored terms.
    TakeOver,
    /// Nothing has happened under this key, so start as if it were new.
    Restart,
}

pub(crate) fn meet(record: &Record, head: &Head, fingerprint: &Fingerprint) -> Meeting {
    match record.state {
        State::NotDone if head.terms.entity || head.erased => Meeting::Restart,
        _ if !head.erased && head.fingerprint != *fingerprint => Meeting::Reused,
        State::Finished | State::Unknown => Meeting::Replay,
        State::NotDone => Meeting::Restart,
        State::Parked => Meeting::Parked,
        State::Running if record.due > record.now => Meeting::InProgress(Duration::ZERO),
        State::Running if !head.terms.recovers() => Meeting::Park(ParkCause::LeaseLapsed),
        _ if record.now >= record.started + head.terms.retry_window => Meeting::Park(ParkCause::WindowSpent),
        _ if record.now < head.not_before => Meeting::InProgress(head.not_before.since(record.now)),
        State::Running | State::Pending => Meeting::TakeOver,
    }
}

/// How the handler ended, in its own terms.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Report {
    Final,
    /// It turned the caller away. That is a result only if no earlier attempt was let in.
    Denied,
    /// It answered with a failure that proves nothing.
    Failure,
    NotDone,
    Unknown,
    /// It gave no answer.
    Crash(Parking),
}

/// Why a record parks, with more for the alert.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Parking(pub(crate) ParkCause, pub(crate) String);

/// What stopped an attempt's steps. A later kind outweighs an earlier one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fault {
    /// A lost call may land until then.
    Wait(Timestamp),
    Failed,
    Park(Parking),
    Fenced,
}

/// What the record and its steps say when the handler ends.
#[derive(Debug, Clone, Default)]
pub(crate) struct Standing {
    /// An earlier attempt, or a step, may have had an effect.
    pub(crate) has_effects: bool,
    pub(crate) taken_over: bool,
    /// A recorded step was not reached, or a call is unresolved.
    pub(crate) loose_ends: bool,
    pub(crate) fault: Option<Fault>,
}

/// Where an attempt leaves its record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    Unknown,
    NotDone,
    /// With the moment before which no attempt can get further, if there is one.
    Pending(Option<Timestamp>),
    Parked(Parking),
}

pub(crate) fn conclude(terms: &Terms, standing: &Standing, report: Report) -> Ending {
    let unfinished = |until| match terms.one_off {
        true => Ending::Parked(Parking(ParkCause::NoRetryPossible, String::new())),
        false => Ending::Pending(until),
    };
    match (report, &standing.fault) {
        (_, Some(Fault::Park(parking))) => Ending::Parked(parking.clone()),
        (Report::Unknown, _) => Ending::Parked(Parking(ParkCause::Declared, String::new())),
        (Report::Crash(parking), _) if !terms.recovers() => Ending::Parked(parking),
        (_, Some(Fault::Wait(until))) => unfinished(Some(*until)),
        (_, Some(_)) | (Report::Crash(_), _) => unfinished(None),
        _ if standing.loose_ends => unfinished(None),
        (Report::Failure, _) if terms.resumable => unfinished(None),
        (Report::Failure, _) => Ending::Unknown,
        (Report::NotDone, _) if standing.has_effects => unfinished(None),
        (Report::NotDone, _) => Ending::NotDone,
        (Report::Denied, _) if standing.taken_over => unfinished(None),
        (Report::Denied | Report::Final, _) => Ending::Finished,
    }
}

impl Terms {
    /// Whether an unfinished record can be picked up again.
    pub(crate) fn recovers(&self) -> bool {
        self.resumable && !self.one_off
    }
}

impl Ending {
    pub(crate) fn state(&self) -> State {
        match self {
            Self::Finished => State::Finished,
            Self::Unknown => State::Unknown,
            Self::NotDone => State::NotDone,
            Self::Pending(_) => State::Pending,
            Self::Parked(_) => State::Parked,
        }
    }
}

impl State {
    /// What a caller may conclude from this state.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Finished => Outcome::Final,
            Self::NotDone => Outcome::NotDone,
            Self::Running | Self::Pending => Outcome::Pending,
            Self::Parked | Self::Unknown => Outcome::Unknown,
        }
    }
}

/// The move into `running`, or the renewal of a lease.
pub(crate) fn lease(token: Token, lease: Duration) -> Transition {
    Transition { state: State::Running, token, due: Due::In(lease), wake: None, restart: false }
}

/// The move out of `running`. `wake` counts only if the completer can take the record.
pub(crate) fn leave(
    state: State,
    token: Token,
    terms: &Terms,
    started: Timestamp,
    wake: Timestamp,
) -> Transition {
    let due = match state {
        State::Finished | State::Unknown if terms.entity => Due::At(Timestamp::NEVER),
        State::Finished | State::Unknown | State::NotDone => Due::In(terms.retention),
        State::Pending => Due::At(started + terms.retry_window),
        State::Parked | State::Running => Due::In(Duration::ZERO),
    };
    let wake = (state == State::Pending && terms.completable).then_some(wake);
    Transition { state, token, due, wake, restart: false }
}
