//! One run of a handler, from the claim until its record is settled or released.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;

use super::activity::Busy;
use super::clock::StoreClock;
use super::lifecycle::{self, Ending, Parking, Report, Standing};
use super::{AlertKind, Engine, Progress, within};
use crate::format::history::{self, Event, Step};
use crate::format::{Head, ParkCause};
use crate::store::{Guard, HistoryChange, RecordId, State, Timestamp, Token, Update};

/// The right to write to one record, and what those writes need to know.
#[derive(Clone)]
pub(crate) struct Owner {
    pub(crate) engine: Arc<Engine>,
    pub(crate) id: RecordId,
    pub(crate) scope: String,
    pub(crate) token: Token,
    pub(crate) head: Head,
    pub(crate) clock: StoreClock,
    pub(super) started: Timestamp,
    /// How long the completer backs off if this attempt leaves the record pending.
    pub(super) pause: Duration,
}

/// Its lease is renewed for as long as it lives.
pub(crate) struct Attempt {
    /// Boxed, because each future that an attempt moves through keeps room for it.
    pub(crate) owner: Box<Owner>,
    /// Only a resumable record has steps.
    pub(crate) progress: Option<Arc<Progress>>,
    _busy: Busy,
}

pub(crate) fn new_token() -> Token {
    Token(rand::random())
}

impl Engine {
    pub(super) fn owner(
        self: &Arc<Self>,
        id: RecordId,
        scope: &str,
        token: Token,
        head: Head,
        clock: StoreClock,
    ) -> Owner {
        Owner {
            engine: self.clone(),
            id,
            scope: scope.to_owned(),
            token,
            head,
            clock,
            started: clock.reading,
            pause: Duration::ZERO,
        }
    }
}

impl Attempt {
    pub(super) fn fresh(owner: Owner, busy: Busy) -> Self {
        let progress = owner.head.terms.resumable.then(|| Progress::new(owner.clone(), None, 0));
        Self::begin(owner, progress, busy)
    }

    pub(super) fn resumed(
        owner: Owner,
        busy: Busy,
        steps: HashMap<String, Step>,
        history_len: usize,
    ) -> Self {
        let progress = Progress::new(owner.clone(), Some(steps), history_len);
        Self::begin(owner, Some(progress), busy)
    }

    fn begin(owner: Owner, progress: Option<Arc<Progress>>, busy: Busy) -> Self {
        owner.engine.leases.hold(owner.token, owner.id.clone(), owner.clock.asked);
        Self { owner: Box::new(owner), progress, _busy: busy }
    }

    pub(super) fn is_resumed(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.taken_over)
    }

    /// Runs a part of the handler, within what is left of the run limit, and catches its panic.
    pub(crate) async fn run<F: Future>(&self, work: Pin<&mut F>) -> Result<F::Output, Parking> {
        let left =
            || self.owner.engine.settings.run_limit.saturating_sub(self.owner.clock.answered.elapsed());
        match within(left, pin!(AssertUnwindSafe(work).catch_unwind())).await {
            Some(Ok(output)) => Ok(output),
            // The panic hook has logged the message, which may quote a user's data.
            Some(Err(_)) => Err(Parking(ParkCause::Panic, String::new())),
            None => Err(Parking(ParkCause::RunLimit, String::new())),
        }
    }

    /// Ends the attempt's steps, and says what they came to.
    pub(crate) fn standing(&self) -> Standing {
        self.progress.as_deref().map(Progress::close).unwrap_or_default()
    }

    /// A handler that gives its result without having reached a recorded step no longer has that step.
    pub(crate) fn alert_on_missed_step(&self) {
        if let Some(name) = self.progress.as_ref().and_then(|progress| progress.missed()) {
            self.owner.alert(
                AlertKind::StepMismatch,
                &format!("the handler ended without reaching the step {name:?}"),
            );
        }
    }

    pub(crate) fn conclude(&self, standing: &Standing, report: Report) -> Ending {
        lifecycle::conclude(&self.owner.head.terms, standing, report)
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.owner.engine.leases.release(self.owner.token);
    }
}

impl Owner {
    /// What the token becomes when the attempt ends. That fences the attempt's own stragglers, such as a late
    /// renewal, and lets it recognize a write whose answer it lost.
    pub(super) fn spent_token(&self) -> Token {
        Token(!self.token.0)
    }

    /// The write that ends the attempt. `unsaved` holds the steps' events that could not be written before.
    pub(crate) fn ending_update(&self, ending: &Ending, response: Bytes, mut unsaved: Vec<Event>) -> Update {
        let mut update = Update::new(self.id.clone(), Guard::Token(self.token));
        let mut wake = Timestamp::EPOCH;
        match ending {
            Ending::Finished => (update.request, update.response) = (Some(Bytes::new()), Some(response)),
            Ending::Unknown => update.response = Some(response),
            Ending::NotDone => update.request = Some(Bytes::new()),
            Ending::Pending(until) => {
                wake = until.unwrap_or_else(|| self.clock.earliest() + self.pause);
                update.head = until.map(|not_before| Head { not_before, ..self.head }.encode(&self.scope));
            }
            Ending::Parked(Parking(cause, detail)) => {
                unsaved.push(Event::Parked {
                    cause: *cause,
                    detail: detail.clone(),
                    at: self.clock.earliest(),
                });
            }
        }
        let state: State = ending.state();
        update.transition =
            Some(lifecycle::leave(state, self.spent_token(), &self.head.terms, self.started, wake));
        update.history = (!unsaved.is_empty()).then(|| HistoryChange::Append(history::encode(&unsaved)));
        update
    }

    pub(crate) fn alert(&self, kind: AlertKind, detail: &str) {
        self.engine.alerts.raise(kind, Some(&self.scope), Some(self.id.key()), detail);
    }
}
