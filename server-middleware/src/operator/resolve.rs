use bytes::Bytes;
use http::Response;
use http::header::CONTENT_LENGTH;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Inspection, StepState};
use crate::Idempotency;
use crate::engine::{lifecycle, new_token};
use crate::format::history::{self, Event};
use crate::format::{Head, reply};
use crate::store::{HistoryChange, State, StoreError, Timestamp, Transition, Update};

const MAX_NOTE_BYTES: usize = 4096;

/// What a person, or a reconciliation, has found out about a record whose outcome was unknown.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Resolution {
    /// The work is done, and retries get this response as final. An erased record keeps only its status.
    Done(Response<Bytes>),
    /// What was in doubt did not happen.
    ///
    /// A record without steps is released, and a retry runs its handler afresh. One with steps becomes pending for
    /// a new retry window: its calls in doubt are made again, by the caller's retry or by the completer. To end it
    /// instead, resolve it as done, with an error response. So too if it had no key and a step is done, since nothing
    /// can resume it.
    NotDone,
    /// One call that was in doubt did happen. The record becomes pending, and resumes after that step.
    ///
    /// If the handler cannot read the output, the record parks again, and the step can be given another.
    StepDone {
        /// The step's name.
        step: String,
        /// What its closure would have given, as JSON text, so that no number is rounded.
        output: Box<RawValue>,
    },
}

impl Resolution {
    /// A [`StepDone`](Self::StepDone) with what the step's closure would have given.
    pub fn step_done(step: impl Into<String>, output: impl Serialize) -> serde_json::Result<Self> {
        Ok(Self::StepDone { step: step.into(), output: serde_json::value::to_raw_value(&output)? })
    }
}

/// Why a record was not resolved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// Only parked and unknown records can be resolved.
    #[error("the record is {}, and only a parked or unknown one can be resolved", .0.as_str())]
    NotInDoubt(State),
    /// The record has changed since it was read.
    #[error("the record has changed since it was read: look at it again")]
    Changed,
    /// The resolution does not fit the record, or lacks a name or a reason.
    #[error("{0}")]
    Invalid(&'static str),
    /// The store failed. The resolution may have been written: look at the record again.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Idempotency {
    /// Closes a parked or unknown record, if it is still as `record` shows it. `by` and `reason` stay on it.
    ///
    /// ```
    /// # use onceward_server::*;
    /// # async fn example(idempotency: Idempotency) -> Result<(), ResolveError> {
    /// if let Some(record) = idempotency.lookup("acct_1", "01JD3Z").await? {
    ///     let response = http::Response::new(r#"{"id": "ch_9"}"#.into());
    ///     idempotency.resolve(&record, Resolution::Done(response), "on-call", "the provider lists ch_9").await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn resolve(
        &self,
        record: &Inspection,
        resolution: Resolution,
        by: &str,
        reason: &str,
    ) -> Result<(), ResolveError> {
        if !matches!(record.state, State::Parked | State::Unknown) {
            return Err(ResolveError::NotInDoubt(record.state));
        }
        if [by, reason].iter().any(|text| text.trim().is_empty() || text.len() > MAX_NOTE_BYTES) {
            return Err(ResolveError::Invalid(
                "a resolution needs a name and a reason, of at most 4,096 bytes each",
            ));
        }
        let (now, terms) = (record.record.now, &record.head.terms);
        let (verdict, state, response, mut events) = plan(record, resolution)?;
        events.push(Event::Resolved {
            verdict: verdict.into(),
            by: by.into(),
            reason: reason.into(),
            at: now,
        });
        let transition = lifecycle::leave(state, new_token(), terms, now, now);
        // An erased record kept its scope only so that it could be resolved.
        let scope = if record.erased { "" } else { &record.scope };
        let update = Update {
            transition: Some(Transition { restart: state == State::Pending, ..transition }),
            head: Some(Head { completions: 0, not_before: Timestamp::EPOCH, ..record.head }.encode(scope)),
            request: (state != State::Pending).then(Bytes::new),
            history: Some(HistoryChange::Append(history::encode(&events))),
            response: Some(response),
            ..Update::new(record.id.clone(), record.record.unchanged())
        };
        if !self.engine().records.update(update).await? {
            return Err(ResolveError::Changed);
        }
        tracing::info!(scope = record.scope, key = record.key, verdict, by, "a record was resolved");
        Ok(())
    }
}

fn plan(
    record: &Inspection,
    resolution: Resolution,
) -> Result<(&'static str, State, Bytes, Vec<Event>), ResolveError> {
    let in_doubt =
        record.steps.iter().filter(|step| step.state == StepState::Unknown).map(|step| step.name.clone());
    Ok(match resolution {
        Resolution::Done(response) if response.status().is_informational() => {
            return Err(ResolveError::Invalid("a 1xx status is not a response that can be replayed"));
        }
        // Without its fingerprint, the record would give the response to any request that brings the key.
        Resolution::Done(response) if record.erased => {
            ("done", State::Finished, reply::status_only(response.status()), Vec::new())
        }
        Resolution::Done(mut response) => {
            response.headers_mut().remove(CONTENT_LENGTH);
            (
                "done",
                State::Finished,
                reply::encode(response.status(), response.headers(), response.body(), None),
                Vec::new(),
            )
        }
        Resolution::NotDone
            if !record.resumable && record.steps.iter().any(|step| step.state == StepState::Done) =>
        {
            return Err(ResolveError::Invalid(
                "one of its steps is done, and nothing can resume it: finish or undo the work, and resolve it as done",
            ));
        }
        Resolution::NotDone => {
            let state =
                if record.resumable && !record.steps.is_empty() { State::Pending } else { State::NotDone };
            ("not-done", state, Bytes::new(), in_doubt.map(|step| Event::Cleared { step }).collect())
        }
        Resolution::StepDone { step, output } => {
            if !record.resumable || !record.steps.iter().any(|it| it.name == step && it.takes_output()) {
                return Err(ResolveError::Invalid(
                    "the record has no such step in doubt, or cannot be resumed",
                ));
            }
            (
                history::STEP_DONE,
                State::Pending,
                Bytes::new(),
                vec![Event::Done { step, output, at: record.record.now }],
            )
        }
    })
}
