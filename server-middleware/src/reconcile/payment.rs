//! Our side: what a record says about one movement of money.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower::BoxError;

use super::Money;
use super::charge::{cell, check_length};
use crate::format::history::{self, Event};
use crate::store::{State, Timestamp};
use crate::{Inspection, StepState};

/// Where in a record money moves, and as much as the record says about it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Payment {
    step: Option<String>,
    intent: Option<String>,
    amount: Option<Money>,
    declined: bool,
}

impl Payment {
    /// This foreign step makes the charge. It is matched by the step's derived key, and by its intent if it has one.
    pub fn step(name: impl Into<String>) -> Self {
        Self { step: Some(name.into()), intent: None, amount: None, declined: false }
    }

    /// A handler without steps makes the charge. It is matched by its intent.
    pub fn request(intent: impl AsRef<str>) -> Self {
        Self { step: None, intent: cell(intent.as_ref()), amount: None, declined: false }
    }

    /// Names what is being paid for, as the provider's report does. Each intent is to be charged once.
    pub fn with_intent(self, intent: impl AsRef<str>) -> Self {
        Self { intent: cell(intent.as_ref()), ..self }
    }

    /// How much is to be charged. Without it, any amount agrees.
    pub fn with_amount(self, amount: Money) -> Self {
        Self { amount: Some(amount), ..self }
    }

    /// Whether the recorded result is a refusal, so that no charge is expected. It never settles what is in doubt.
    pub fn declined(self, declined: bool) -> Self {
        Self { declined, ..self }
    }

    /// Gives `None` for a step that the record has not reached.
    pub(super) fn read(
        self,
        record: &Inspection,
        run_limit: Duration,
    ) -> Result<Option<Expectation>, BoxError> {
        check_length(self.intent.as_ref())?;
        let (state, derived_key, (since, until)) = match &self.step {
            None if self.intent.is_none() => return Err("a payment without a step needs an intent".into()),
            None => (request_state(record.state), None, request_span(record, run_limit)),
            Some(name) => {
                let Some(step) = record.steps.iter().find(|step| step.name == *name) else { return Ok(None) };
                (step.state, step.derived_key.clone(), step_span(record, name)?)
            }
        };
        let standing = match (state, record.state) {
            (StepState::Done, _) if !self.declined => Standing::Charged,
            (StepState::Done | StepState::NotDone, _) => Standing::NotCharged,
            (StepState::Unknown, State::Running | State::Pending) => Standing::InFlight,
            (StepState::Unknown, _) => Standing::InDoubt,
        };
        let (scope, key) = (record.scope.clone(), record.key.clone());
        Ok(Some(Expectation {
            recorded: Recorded { scope, key, step: self.step, standing, amount: self.amount, derived_key },
            intent: self.intent,
            version: matches!(record.state, State::Parked | State::Unknown).then(|| record.version()),
            since,
            until,
        }))
    }
}

fn request_state(state: State) -> StepState {
    match state {
        State::Finished => StepState::Done,
        State::NotDone => StepState::NotDone,
        _ => StepState::Unknown,
    }
}

/// A handler records no deadline, so its calls may have left for as long as it may have run.
fn request_span(record: &Inspection, run_limit: Duration) -> (Timestamp, Timestamp) {
    let (terms, record) = (&record.head.terms, &record.record);
    let last_start = record.started + if terms.recovers() { terms.retry_window } else { Duration::ZERO };
    let settled =
        if record.state == State::Finished { record.due - terms.retention } else { Timestamp::NEVER };
    (record.started, settled.min(last_start + run_limit))
}

fn step_span(record: &Inspection, name: &str) -> Result<(Timestamp, Timestamp), BoxError> {
    let mut span: Option<(Timestamp, Timestamp)> = None;
    for event in history::decode(&record.record.history)? {
        match event {
            Event::Intent { step, at, deadline, .. } if step == name => {
                span = Some(span.map_or((at, deadline), |(since, until)| (since, until.max(deadline))));
            }
            Event::Done { step, at, .. } if step == name => {
                span = span.map(|(since, until)| (since, until.min(at)));
            }
            _ => {}
        }
    }
    Ok(span.ok_or_else(|| format!("the step {name:?} is atomic, and only a foreign step makes a charge"))?)
}

/// A payment as its record has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recorded {
    /// The record's scope.
    pub scope: String,
    /// The record's key.
    pub key: String,
    /// The step that makes the charge, if one does.
    pub step: Option<String>,
    /// What the record says of the charge.
    pub standing: Standing,
    /// How much was to be charged.
    pub amount: Option<Money>,
    /// The key that the provider was given.
    pub derived_key: Option<String>,
}

/// What a record says of a charge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Standing {
    /// It was made.
    Charged,
    /// It may have been made, and no retry will find out.
    InDoubt,
    /// It may have been made, and an attempt is running or may still come.
    InFlight,
    /// It was declined, or provably not made.
    NotCharged,
}

/// What the provider's report is checked against.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Expectation {
    pub(super) recorded: Recorded,
    pub(super) intent: Option<String>,
    /// Set if the record can be resolved: the fence for doing so.
    pub(super) version: Option<String>,
    /// When its first call may have left.
    pub(super) since: Timestamp,
    /// When its last call was answered, or else that call's deadline.
    pub(super) until: Timestamp,
}
