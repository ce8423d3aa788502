//! A record's history: a line of JSON for each event, only ever appended to.
//!
//! A write whose answer was lost may be repeated, so a result that stands twice counts once.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ParkCause;
use super::codec::damaged;
use crate::store::{StoreError, Timestamp};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// A call may leave between these two moments.
    Intent {
        step: String,
        call: u64,
        key: String,
        at: Timestamp,
        deadline: Timestamp,
    },
    Done {
        step: String,
        output: Box<RawValue>,
        at: Timestamp,
    },
    /// This one call did nothing. That says nothing about the step's others.
    NotDone {
        step: String,
        call: u64,
    },
    /// No call of this step has done anything.
    Cleared {
        step: String,
    },
    Parked {
        cause: ParkCause,
        detail: String,
        at: Timestamp,
    },
    Resolved {
        verdict: String,
        by: String,
        reason: String,
        at: Timestamp,
    },
}

/// The verdict of a resolution that stands right behind the `Done` that it gave.
pub(crate) const STEP_DONE: &str = "step-done";

/// Calls that may have happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Doubt {
    /// When the first may have left.
    pub(crate) since: Timestamp,
    /// The last one's deadline.
    pub(crate) deadline: Timestamp,
}

/// What the events say about one step.
#[derive(Debug, Clone, Default)]
pub(crate) struct Step {
    /// The derived key. Only a foreign step has one.
    pub(crate) key: Option<String>,
    pub(crate) output: Option<Box<RawValue>>,
    /// A resolution gave its output, and no handler has built on it yet, so another may replace it.
    pub(crate) is_correctable: bool,
    /// When its latest intent or its output was recorded.
    pub(crate) at: Option<Timestamp>,
    /// Its place among the record's steps.
    pub(crate) position: usize,
    /// The calls that have no result.
    unresolved: Vec<(u64, Doubt)>,
}

impl Step {
    pub(crate) fn doubt(&self) -> Option<Doubt> {
        let calls = self.unresolved.iter().map(|(_, doubt)| *doubt);
        calls.reduce(|a, b| Doubt { since: a.since.min(b.since), deadline: a.deadline.max(b.deadline) })
    }
}

pub(crate) fn encode<'a>(events: impl IntoIterator<Item = &'a Event>) -> Bytes {
    let mut out = Vec::new();
    for event in events {
        serde_json::to_writer(&mut out, event).expect("an event holds only text, numbers and JSON");
        out.push(b'\n');
    }
    out.into()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Vec<Event>, StoreError> {
    // serde's message could quote a user's data.
    serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>().map_err(damaged)
}

pub(crate) fn steps(events: &[Event]) -> HashMap<String, Step> {
    let mut steps = HashMap::new();
    events.iter().for_each(|event| apply(&mut steps, event));
    // An attempt records new work only once it has read every output before it.
    let mut is_given = false;
    for event in events.iter().rev() {
        match event {
            Event::Done { step, .. } if is_given => {
                steps.entry(step.clone()).and_modify(|step| step.is_correctable = true);
            }
            Event::Done { .. } | Event::Intent { .. } => break,
            _ => {}
        }
        is_given = matches!(event, Event::Resolved { verdict, .. } if verdict == STEP_DONE);
    }
    steps
}

pub(crate) fn apply(steps: &mut HashMap<String, Step>, event: &Event) {
    let position = steps.len();
    let new = || Step { position, ..Step::default() };
    match event {
        Event::Intent { step, call, key, at, deadline } => {
            let step = steps.entry(step.clone()).or_insert_with(new);
            step.unresolved.push((*call, Doubt { since: *at, deadline: *deadline }));
            (step.key, step.at) = (Some(key.clone()), Some(*at));
        }
        Event::Done { step, output, at } => {
            let step = steps.entry(step.clone()).or_insert_with(new);
            (step.output, step.at, step.unresolved) = (Some(output.clone()), Some(*at), Vec::new());
        }
        Event::NotDone { step, call } => {
            if let Some(step) = steps.get_mut(step) {
                step.unresolved.pop_if(|(latest, _)| latest == call);
            }
        }
        Event::Cleared { step } => steps.get_mut(step).into_iter().for_each(|step| step.unresolved.clear()),
        Event::Parked { .. } | Event::Resolved { .. } => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolved_output_is_correctable_until_a_handler_builds_on_it() {
        let at = Timestamp::EPOCH;
        let done = |step: &str| Event::Done { step: step.into(), output: RawValue::NULL.to_owned(), at };
        let resolved = |verdict: &str| Event::Resolved {
            verdict: verdict.into(),
            by: "me".into(),
            reason: "r".into(),
            at,
        };
        let intent = Event::Intent { step: "b".into(), call: 1, key: "k".into(), at, deadline: at };
        for (events, expected) in [
            (vec![done("a"), resolved("not-done")], false),
            (vec![done("a"), resolved(STEP_DONE)], true),
            (vec![done("a"), resolved(STEP_DONE), done("b"), resolved(STEP_DONE)], true),
            (vec![done("a"), resolved(STEP_DONE), done("b")], false),
            (vec![done("a"), resolved(STEP_DONE), intent], false),
        ] {
            assert_eq!(steps(&events)["a"].is_correctable, expected, "{events:?}");
        }
    }
}
