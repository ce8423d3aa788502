//! The promises, as what must never be true of an intent.

use serde::Deserialize;

use super::facts::{Facts, State};
use crate::evidence::{Entry, Event, Route};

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
                    && (told_parked || facts.is_in_doubt() || facts.has_alert(&["parked"]))
            }
            Self::ParkedSilently => {
                facts.has_record(State::Parked) && !facts.has_alert(&["parked", "still-parked"])
            }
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
        State::Unfinished | State::NotDone | State::Unknown => false,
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
    !facts.has_record(State::Unfinished) && (!has_effect || is_whole || facts.is_in_doubt())
}

#[cfg(test)]
mod tests {
    use super::super::facts::Record;
    use super::Rule::*;
    use super::*;

    const BODY: &str = r#"{"charge":7,"order":3,"serial":1}"#;

    fn answer(body: &str) -> Event {
        Event::Final { key: "k".into(), status: 201, body: body.into() }
    }

    fn begun(route: Route, named: bool) -> Event {
        Event::Begun { route, amount: 500, named }
    }

    fn sent() -> Event {
        Event::Sent { key: "k".into(), is_retry: false }
    }

    fn park(facts: &mut Facts, route: Route, alert: &str) {
        (facts.history, facts.receipts) = (vec![begun(route, true), Event::Parked], vec![]);
        (facts.records[0].state, facts.alerts) = (State::Parked, vec![alert.into()]);
    }

    /// Changes the evidence of a payment that went well, and gives the rules that it then breaks.
    fn broken(change: impl FnOnce(&mut Facts)) -> Vec<Rule> {
        let mut facts = Facts {
            history: vec![begun(Route::Resend, true), sent(), answer(BODY)],
            ledger: vec![Entry::Charged { charge: 7, amount: 500 }],
            arrivals: vec![1],
            orders: vec![3],
            receipts: vec![(3, Some(7))],
            records: vec![Record { state: State::Finished, response: BODY.into() }],
            alerts: vec![],
        };
        change(&mut facts);
        Rule::ALL.into_iter().filter(|rule| rule.is_broken_by(&facts)).collect()
    }

    #[test]
    fn each_rule_catches_its_violation() {
        assert_eq!(broken(|_| {}), []);
        assert_eq!(broken(|it| it.ledger.push(it.ledger[0])), [ChargedTwice, FinalFalse]);
        assert_eq!(broken(|it| it.orders.push(4)), [StepRepeated, FinalFalse, Unfinished]);
        assert_eq!(broken(|it| it.ledger.clear()), [FinalFalse]);
        assert_eq!(broken(|it| it.ledger[0] = Entry::Charged { charge: 7, amount: 5 }), [FinalFalse]);
        assert_eq!(broken(|it| it.history.push(answer(&BODY.replace('1', "2")))), [FinalChanged]);
        assert_eq!(broken(|it| it.records[0].response.clear()), [FinalChanged]);
        assert_eq!(broken(|it| it.history[2] = Event::NotDone), [NotDoneHadEffect]);
        assert_eq!(broken(|it| it.history[2] = Event::Unknown), [Unfinished]);
        assert_eq!(broken(|it| it.records[0].state = State::Unfinished), [FinalChanged, Unfinished]);
        assert_eq!(broken(|it| *it = Facts::default()), [Unfinished]);
        assert_eq!(broken(|it| park(it, Route::Ask, "parked")), [ParkedNeedlessly]);
        assert_eq!(broken(|it| park(it, Route::Park, "write-delayed")), [ParkedSilently]);
        assert_eq!(broken(|it| park(it, Route::Park, "parked")), []);
        assert_eq!(broken(|it| it.history.push(Event::Error("key reused".into()))), [Unexplained]);
    }

    #[test]
    fn only_a_copy_excuses_an_effect_after_not_done() {
        let refused = |arrivals: [u64; 2]| {
            broken(|it| (it.history[2], it.arrivals) = (Event::NotDone, arrivals.into()))
        };
        assert_eq!(refused([1, 2]), [NotDoneHadEffect]);
        assert_eq!(refused([1, 1]), []);
    }

    #[test]
    fn only_an_unnamed_operation_that_was_leaving_the_journal_may_lose_its_answer() {
        let killed = |named, last| {
            broken(|it| it.history = vec![begun(Route::Resend, named), last, Event::Interrupted])
        };
        assert_eq!(killed(false, Event::Closing), []);
        assert_eq!(killed(false, sent()), [Unfinished]);
        assert_eq!(killed(true, Event::Closing), [Unfinished]);
    }
}
