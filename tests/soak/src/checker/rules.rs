//! The promises, as what must never be true of an intent.

use serde::Deserialize;

use super::facts::{Facts, State};
use crate::evidence::{Entry, Event, Route};

/// The alerts that come when a record is parked.
pub(super) const PARKING_ALERTS: &[&str] = &["parked", "unknown-outcome"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    ChargedTwice,
    StepRepeated,
    FinalFalse,
    FinalChanged,
    NotDoneHadEffect,
    Unfinished,
    ParkedNeedlessly,
    ParkedSilently,
    Unexplained,
}

#[derive(Deserialize)]
struct Receipt {
    charge: Option<u64>,
    order: Option<u64>,
}

impl Rule {
    pub(super) const ALL: [Self; 9] = [
        Self::ChargedTwice,
        Self::StepRepeated,
        Self::FinalFalse,
        Self::FinalChanged,
        Self::NotDoneHadEffect,
        Self::Unfinished,
        Self::ParkedNeedlessly,
        Self::ParkedSilently,
        Self::Unexplained,
    ];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::ChargedTwice => "charged twice",
            Self::StepRepeated => "an atomic step committed twice",
            Self::FinalFalse => "a final answer was false",
            Self::FinalChanged => "a final answer changed",
            Self::NotDoneHadEffect => "not done had an effect",
            Self::Unfinished => "never finished",
            Self::ParkedNeedlessly => "parked though it could recover",
            Self::ParkedSilently => "parked without an alert",
            Self::Unexplained => "an unexplained error or record",
        }
    }

    pub(super) fn is_broken_by(self, facts: &Facts) -> bool {
        let told_parked = facts.saw(|event| matches!(event, Event::Parked));
        match self {
            Self::ChargedTwice => facts.charges().count() > 1,
            Self::StepRepeated => facts.orders.len() > 1 || facts.receipts.len() > 1,
            Self::FinalFalse => facts.finals().any(|(status, body)| !is_true(facts, status, body)),
            Self::FinalChanged => facts
                .finals()
                .any(|answer| Some(answer) != facts.finals().next() || !is_kept(facts, answer.1)),
            // An answer speaks for one delivery: nothing happens "unless the key arrives again".
            Self::NotDoneHadEffect => facts.was_done_after_all() && !facts.was_copied(),
            Self::Unfinished => !is_over_for_its_caller(facts) || !is_over_for_the_servers(facts),
            Self::ParkedNeedlessly => {
                matches!(facts.begun(), Some((Route::Resend | Route::Ask, ..)))
                    && (told_parked || facts.has_record(State::Parked) || facts.has_alert(PARKING_ALERTS))
            }
            Self::ParkedSilently => facts.has_record(State::Parked) && !facts.has_alert(PARKING_ALERTS),
            Self::Unexplained => {
                facts.saw(|event| matches!(event, Event::Error(_)))
                    || facts.has_alert(&["record-unreadable", "step-mismatch", "misconfigured"])
            }
        }
    }
}

/// Whether the ledger and the tables hold what the answer says, and nothing else.
fn is_true(facts: &Facts, status: u16, body: &str) -> bool {
    let (Some((_, amount, _)), Ok(Receipt { charge, order })) = (facts.begun(), serde_json::from_str(body))
    else {
        return false;
    };
    let declined = facts.ledger.iter().any(|entry| matches!(entry, Entry::Declined));
    (if charge.is_some() { status == 201 } else { status == 402 && declined })
        && facts.charges().eq(charge.map(|charge| (charge, amount)))
        && order.is_some() == facts.has_steps()
        && facts.orders == order.as_slice()
        && facts.receipts == order.map(|order| (order, charge)).as_slice()
}

/// Whether a later request would get the same body. A plain route answers even if it cannot store the answer, and
/// if its server then dies, the record parks: later requests are told *unknown*, which contradicts nothing.
fn is_kept(facts: &Facts, body: &str) -> bool {
    facts.records.iter().any(|record| match record.state {
        State::Finished => record.response.contains(body),
        State::Parked => !facts.has_steps(),
        State::Unfinished | State::NotDone => false,
    })
}

/// An operation without a name has no answer if its caller died before the journal had it, or just as it left.
fn is_over_for_its_caller(facts: &Facts) -> bool {
    let Some((.., named)) = facts.begun() else { return false };
    let last = facts.history.iter().rev().find(|event| !matches!(event, Event::Interrupted));
    let died = matches!(facts.history.last(), Some(Event::Interrupted));
    facts.is_answered() || (!named && died && matches!(last, Some(Event::Begun { .. } | Event::Closing)))
}

/// No record is left open, and no effect is left without a record that accounts for it.
fn is_over_for_the_servers(facts: &Facts) -> bool {
    let has_effect = facts.charges().next().is_some() || !facts.orders.is_empty();
    let is_whole = facts.has_record(State::Finished) && facts.orders.len() == facts.receipts.len();
    !facts.has_record(State::Unfinished) && (!has_effect || is_whole || facts.has_record(State::Parked))
}
