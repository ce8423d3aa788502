//! The table that a run prints.

use std::fmt;

use super::facts::{Facts, State};
use super::rules::Rule;
use crate::evidence::Event;

const EXAMPLES: u64 = 3;

type Holds = fn(&Facts) -> bool;

/// What is counted about the operations. One can be in several rows.
const COUNTS: [(&str, Holds); 12] = [
    ("met a fault", Facts::met_a_fault),
    ("charged", |facts| facts.charges().next().is_some()),
    ("answered final", |facts| facts.finals().next().is_some()),
    ("answered final more than once", |facts| facts.finals().count() > 1),
    ("answered not done", |facts| facts.saw(|event| matches!(event, Event::NotDone))),
    ("  then done by the network's copy", |facts| facts.was_done_after_all() && facts.was_copied()),
    ("open when their caller was killed", Facts::was_interrupted),
    ("  unnamed, and never answered", |facts| {
        facts.begun().is_some_and(|(.., named)| !named) && facts.was_interrupted() && !facts.is_answered()
    }),
    ("parked", |facts| facts.has_record(State::Parked)),
    ("  announced only by a reminder", |facts| {
        facts.has_alert(&["still-parked"]) && !facts.has_alert(&["parked"])
    }),
    ("stored with an unknown outcome", |facts| facts.has_record(State::Unknown)),
    ("  whose alert was lost", |facts| {
        facts.has_record(State::Unknown) && !facts.has_alert(&["unknown-outcome"])
    }),
];

#[derive(Default)]
pub(crate) struct Report {
    operations: u64,
    counts: [u64; COUNTS.len()],
    violations: [u64; Rule::ALL.len()],
    examples: Vec<(Rule, String)>,
}

impl Report {
    pub(super) fn count(&mut self, facts: &Facts) {
        self.operations += 1;
        for (count, (_, holds)) in self.counts.iter_mut().zip(COUNTS) {
            *count += u64::from(holds(facts));
        }
    }

    pub(super) fn violate(&mut self, rule: Rule, describe: impl FnOnce() -> String) {
        self.violations[rule as usize] += 1;
        if self.violations[rule as usize] <= EXAMPLES {
            self.examples.push((rule, describe()));
        }
    }

    /// A run in which under 5% of the operations met a fault proves too little to pass.
    pub(crate) fn is_clean(&self) -> bool {
        self.examples.is_empty() && self.percent_with_a_fault() >= 5.0
    }

    fn percent_with_a_fault(&self) -> f64 {
        100.0 * self.counts[0] as f64 / self.operations as f64
    }
}

pub(crate) fn row(f: &mut fmt::Formatter<'_>, label: &str, count: u64) -> fmt::Result {
    writeln!(f, "  {label:<38}{count:>10}")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "operations")?;
        COUNTS.iter().zip(self.counts).try_for_each(|((label, _), count)| row(f, label, count))?;
        writeln!(f, "violations")?;
        Rule::ALL.iter().zip(self.violations).try_for_each(|(rule, count)| row(f, rule.label(), count))?;
        for (rule, example) in &self.examples {
            writeln!(f, "\n{}: {example}", rule.label())?;
        }
        let (violations, percent) = (self.violations.iter().sum::<u64>(), self.percent_with_a_fault());
        writeln!(f, "\n{violations} violations; {percent:.1}% of the operations met a fault (5% must)")
    }
}
