//! What atomic and foreign steps share: skipping what is recorded, recording what is new, and failing.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::BoxError;

use super::{StepError, StepErrorKind};
use crate::engine::lifecycle::{self, Fault, Parking};
use crate::engine::{AlertKind, Begun, Boundary, Progress, describe, within};
use crate::format::ParkCause;
use crate::format::history::{self, Event, Step};
use crate::store::{Guard, HistoryChange, StoreError, Update};

/// The most that a record's steps may take, outputs included.
const HISTORY_LIMIT: usize = 8 << 20;

/// One step of one attempt.
pub(super) struct Recorder<'a> {
    pub(super) progress: &'a Progress,
    pub(super) name: String,
    /// It has begun, and not ended.
    is_open: AtomicBool,
}

pub(super) enum Reached<T> {
    Recorded(T),
    Unfinished(Step),
}

impl<'a> Recorder<'a> {
    pub(super) fn new(progress: &'a Progress, name: String) -> Self {
        Self { progress, name, is_open: AtomicBool::new(false) }
    }

    pub(super) fn reach<T: DeserializeOwned>(&self) -> Result<Reached<T>, StepError> {
        let step = self.progress.reach(&self.name).ok_or_else(|| self.mismatch("the name is used twice"))?;
        let reached =
            match &step.output {
                // serde's message could quote a user's data.
                Some(output) => Reached::Recorded(serde_json::from_str(output.get()).map_err(|_| {
                    match step.is_correctable {
                        true => self.park(ParkCause::ResolutionDoesNotFit, ""),
                        false => self.mismatch("its recorded output no longer deserializes"),
                    }
                })?),
                None => Reached::Unfinished(step),
            };
        self.progress.pass(&self.name);
        Ok(reached)
    }

    /// A step that could not be recorded must not begin.
    pub(super) fn check_room(&self) -> Result<(), StepError> {
        if self.progress.history_len() >= HISTORY_LIMIT {
            return Err(self.park(ParkCause::StepNotRecordable, "the record's steps take more than 8 MiB"));
        }
        Ok(())
    }

    pub(super) fn cross(&self, boundary: Boundary) -> impl Future<Output = ()> {
        self.progress.cross(&self.name, boundary)
    }

    /// New work begins only once every recorded step has been understood. A renamed step never is, so its work is
    /// not done again under the new name.
    pub(super) fn begin(&self) -> Result<(), StepError> {
        match self.progress.begin() {
            Begun::Yes => {
                self.is_open.store(true, Relaxed);
                Ok(())
            }
            Begun::Stopped => Err(self.error(StepErrorKind::Stopped, None)),
            Begun::Behind(missed) => {
                Err(self.mismatch(&format!("the record has the step {missed:?}, which was not reached")))
            }
        }
    }

    pub(super) fn end(&self) {
        self.is_open.store(false, Relaxed);
        self.progress.end();
    }

    /// Like `begin`, but first gives the handler's other branches time to reach their recorded steps.
    pub(super) async fn begin_beside_others(&self) -> Result<(), StepError> {
        within(|| self.progress.owner.engine.settings.store_timeout, pin!(self.progress.caught_up())).await;
        self.cross(Boundary::Begin).await;
        self.check_room()?;
        self.begin()
    }

    /// The event for an output, and the output as every later attempt will get it.
    pub(super) fn done<T: Serialize + DeserializeOwned>(
        &self,
        output: T,
    ) -> Result<(Event, T), &'static str> {
        let output =
            serde_json::value::to_raw_value(&output).map_err(|_| "its output does not serialize to JSON")?;
        if self.progress.history_len() + output.get().len() > HISTORY_LIMIT {
            return Err("its output would take the record's steps past 8 MiB");
        }
        let read_back = serde_json::from_str(output.get())
            .map_err(|_| "its output does not deserialize from its own JSON")?;
        Ok((
            Event::Done { step: self.name.clone(), output, at: self.progress.owner.clock.earliest() },
            read_back,
        ))
    }

    /// The write of an event that comes before new work. It needs the lease, and renews it.
    pub(super) fn leased_update(&self, event: Option<&Event>) -> Update {
        let owner = &self.progress.owner;
        Update {
            transition: Some(lifecycle::lease(owner.token, owner.engine.settings.lease)),
            history: event.map(|event| self.append(event)),
            ..Update::new(owner.id.clone(), Guard::Running(owner.token))
        }
    }

    /// Records what a call came to. That is worth knowing even if the lease has lapsed, or has to wait for the store.
    pub(super) async fn record(&self, event: Event) -> Result<(), StepError> {
        let owner = &self.progress.owner;
        let update = Update {
            history: Some(self.append(&event)),
            ..Update::new(owner.id.clone(), Guard::Token(owner.token))
        };
        let written = owner.engine.records.update(update).await;
        if written.is_err() {
            self.progress.save_later(event);
        }
        self.written(written)
    }

    fn append(&self, event: &Event) -> HistoryChange {
        let line = history::encode([event]);
        self.progress.note(event, line.len());
        HistoryChange::Append(line)
    }

    pub(super) fn written(&self, result: Result<bool, StoreError>) -> Result<(), StepError> {
        match result {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.fenced()),
            Err(error) => Err(self.failed(error)),
        }
    }

    pub(super) fn fenced(&self) -> StepError {
        self.stop(Fault::Fenced, StepErrorKind::Fenced)
    }

    pub(super) fn failed(&self, source: impl Into<BoxError>) -> StepError {
        let source = source.into();
        tracing::warn!(step = self.name, error = describe(&*source), "a step failed");
        self.progress.fail(Fault::Failed);
        self.error(StepErrorKind::Failed, Some(source))
    }

    pub(super) fn mismatch(&self, detail: &str) -> StepError {
        self.progress.owner.alert(AlertKind::StepMismatch, &format!("step {:?}: {detail}", self.name));
        self.progress.fail(Fault::Failed);
        self.error(StepErrorKind::Mismatch, Some(detail.into()))
    }

    pub(super) fn park(&self, cause: ParkCause, detail: &str) -> StepError {
        let detail = &detail[..detail.floor_char_boundary(500)];
        let detail = format!("step {:?}{}{detail}", self.name, if detail.is_empty() { "" } else { ": " });
        self.progress.fail(Fault::Park(Parking(cause, detail)));
        self.error(StepErrorKind::Parked, Some(cause.into()))
    }

    pub(super) fn stop(&self, fault: Fault, kind: StepErrorKind) -> StepError {
        self.progress.fail(fault);
        self.error(kind, None)
    }

    pub(super) fn error(&self, kind: StepErrorKind, source: Option<BoxError>) -> StepError {
        StepError { step: self.name.clone(), kind, source }
    }
}

/// A step that is cancelled has failed. If later ones ran, no attempt could go back and recover it.
impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        if *self.is_open.get_mut() && !self.progress.has_fault() {
            self.progress.fail(Fault::Failed);
        }
    }
}
