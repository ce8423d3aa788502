//! Counts the records that may need attention, for the gauges.

use std::time::Duration;

use super::Engine;
use crate::store::{Selection, State, Tally};

impl Engine {
    pub(super) async fn take_census(&self) {
        let signals = &self.signals;
        signals.announce();
        for state in State::ALL.into_iter().filter(|state| state.is_listed()) {
            // A store that is down would make each further count wait for its timeout.
            let Some(tally) = self.whole_count(Selection::State(self.namespace, state)).await else { return };
            signals.labelled("onceward_records", "state", state.as_str()).set(tally.count as f64);
            if state == State::Parked {
                signals.plain("onceward_oldest_parked_seconds").set(tally.overdue.as_secs_f64());
            }
        }
        if let Some(tally) = self.whole_count(Selection::Awake(self.namespace, Duration::ZERO)).await {
            signals.plain("onceward_completer_backlog").set(tally.count as f64);
        }
        if let Some(tally) = self.whole_count(Selection::Expired).await {
            signals.plain("onceward_reaper_backlog").set(tally.count as f64);
            signals.plain("onceward_reaper_lag_seconds").set(tally.overdue.as_secs_f64());
        }
    }

    /// A count that misses a shard could make a parked record seem resolved, so its gauge stays as it was.
    async fn whole_count(&self, selection: Selection) -> Option<Tally> {
        let tally = self.records.count(selection).await.ok()?;
        let Some(error) = &tally.missed else { return Some(tally) };
        self.records.failed(error);
        None
    }
}
