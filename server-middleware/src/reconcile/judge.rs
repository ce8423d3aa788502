//! Every decision about one intent. Nothing here reads a clock, a store or a file.

use std::ops::Range;
use std::time::Duration;

use super::join::Group;
use super::payment::Expectation;
use super::{Charge, Drift, Standing};
use crate::store::Timestamp;

/// How far the absence of a charge, or of a record, can be trusted.
pub(super) struct Evidence {
    /// The report has every charge that was taken in this time.
    pub(super) complete: Option<Range<Timestamp>>,
    pub(super) margin: Duration,
    /// A charge from before this may have had a record that has been reaped.
    pub(super) kept_since: Timestamp,
    /// Every record was read.
    pub(super) all_read: bool,
    pub(super) blanks: Blanks,
}

/// What some charge of the report lacks. A payment that is known only by that could be this very charge.
#[derive(Default)]
pub(super) struct Blanks {
    key: bool,
    intent: bool,
    both: bool,
}

impl Blanks {
    pub(super) fn note(&mut self, charge: &Charge) {
        self.key |= charge.key.is_none();
        self.intent |= charge.intent.is_none();
        self.both |= charge.key.is_none() && charge.intent.is_none();
    }

    fn may_hide(&self, payment: &Expectation) -> bool {
        match (&payment.recorded.derived_key, &payment.intent) {
            (Some(_), Some(_)) => self.both,
            (Some(_), None) => self.key,
            (None, _) => self.intent,
        }
    }
}

/// What became of an intent.
pub(super) enum Ruling<'a> {
    Agreed,
    InFlight,
    Unproven,
    Drift(Vec<Drift>),
    /// A payment in doubt made this charge, or none.
    Proven(&'a Expectation, Option<&'a Charge>),
}

impl Evidence {
    pub(super) fn judge<'a>(&self, group: &'a Group) -> Ruling<'a> {
        let charge = group.charges.first();
        let paired = charge.and_then(|charge| self.pair(charge, &group.payments));
        let is_other = |payment: &&Expectation| paired.is_none_or(|paired| !std::ptr::eq(*payment, paired));
        let others = |standing| {
            group
                .payments
                .iter()
                .filter(is_other)
                .filter(move |payment| payment.recorded.standing == standing)
        };
        // The provider confirmed these to us, at a time that this report says nothing about.
        let elsewhere = others(Standing::Charged).filter(|payment| !self.covers(payment)).count() as u64;
        if group.charged + elsewhere > 1 {
            return Ruling::Drift(vec![Drift::ChargedTwice]);
        }

        let expected = paired.filter(|payment| payment.recorded.standing != Standing::NotCharged);
        let amount = expected.and_then(|payment| payment.recorded.amount.as_ref());
        let unrecorded = charge.filter(|_| expected.is_none());
        let drift = [
            (
                Drift::ChargedWithNoRecord,
                unrecorded.is_some_and(|it| paired.is_some() || self.would_have_record(it)),
            ),
            (Drift::RecordedWithNoCharge, others(Standing::Charged).any(|payment| self.covers(payment))),
            (
                Drift::AmountDiffers,
                group.charges.len() > 1
                    || amount.zip(charge).is_some_and(|(ours, theirs)| *ours != theirs.amount),
            ),
        ];
        let drift: Vec<_> = drift.into_iter().filter_map(|(kind, found)| found.then_some(kind)).collect();
        if !drift.is_empty() {
            return Ruling::Drift(drift);
        }

        let has = |standing| group.payments.iter().any(|payment| payment.recorded.standing == standing);
        if has(Standing::InFlight) {
            Ruling::InFlight
        } else if has(Standing::InDoubt) {
            self.prove(group, expected).unwrap_or(Ruling::Unproven)
        } else if unrecorded.is_some() || elsewhere > 0 {
            Ruling::Unproven
        } else {
            Ruling::Agreed
        }
    }

    /// The payment that made the charge: the one with its key or, if a key is missing, the likeliest.
    fn pair<'a>(&self, charge: &Charge, payments: &'a [Expectation]) -> Option<&'a Expectation> {
        let possible = payments.iter().filter(|Expectation { recorded, .. }| {
            recorded.standing != Standing::NotCharged
                && (charge.key.is_none() || recorded.derived_key.is_none())
        });
        let unlikely = |payment: &&Expectation| {
            (payment.recorded.standing != Standing::Charged, !self.is_during(charge, payment))
        };
        payments.iter().find(|payment| shares_key(charge, payment)).or_else(|| possible.min_by_key(unlikely))
    }

    /// What the report proves about a payment in doubt, if no other payment could explain it as well.
    fn prove<'a>(&self, group: &'a Group, paired: Option<&'a Expectation>) -> Option<Ruling<'a>> {
        let live = group.payments.iter().filter(|payment| payment.recorded.standing != Standing::NotCharged);
        let only = live.clone().next().filter(|_| live.count() == 1 && self.all_read && !group.overflowed);
        match group.charges.first() {
            Some(charge) => {
                let payment = paired.filter(|payment| payment.recorded.standing == Standing::InDoubt)?;
                let is_proof =
                    shares_key(charge, payment) || only.is_some() && self.is_during(charge, payment);
                is_proof.then_some(Ruling::Proven(payment, Some(charge)))
            }
            None => {
                let payment =
                    only.filter(|payment| self.covers(payment) && !self.blanks.may_hide(payment))?;
                Some(Ruling::Proven(payment, None))
            }
        }
    }

    /// Whether the report would list any charge that this payment made.
    fn covers(&self, payment: &Expectation) -> bool {
        self.complete.as_ref().is_some_and(|complete| {
            complete.start <= payment.since - self.margin && payment.until + self.margin <= complete.end
        })
    }

    fn is_during(&self, charge: &Charge, payment: &Expectation) -> bool {
        (payment.since - self.margin..=payment.until + self.margin).contains(&charge.at.into())
    }

    fn would_have_record(&self, charge: &Charge) -> bool {
        self.all_read && Timestamp::from(charge.at) - self.margin >= self.kept_since
    }
}

fn shares_key(charge: &Charge, payment: &Expectation) -> bool {
    charge.key.is_some() && charge.key == payment.recorded.derived_key
}
