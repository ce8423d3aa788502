//! All that the evidence says about one intent.

use crate::evidence::{Entry, Event, Route};

#[derive(Debug, Default)]
pub(super) struct Facts {
    /// What its caller saw, in order.
    pub(super) history: Vec<Event>,
    /// What the provider did.
    pub(super) ledger: Vec<Entry>,
    /// The attempt of each request that reached a server.
    pub(super) arrivals: Vec<u64>,
    pub(super) orders: Vec<u64>,
    /// The order and the charge of each.
    pub(super) receipts: Vec<(u64, Option<u64>)>,
    /// One for each of its keys that reached the database.
    pub(super) records: Vec<Record>,
    /// The kind of each alert about one of its keys.
    pub(super) alerts: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Record {
    pub(super) state: State,
    /// The stored response, from its first brace on.
    pub(super) response: String,
}

/// The `state` column, as `docs/postgres.md` gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Running or pending.
    Unfinished,
    Parked,
    /// Finished with an answer that proves nothing.
    Unknown,
    NotDone,
    Finished,
}

impl Facts {
    /// Its route, its amount, and whether it is named.
    pub(super) fn begun(&self) -> Option<(Route, u64, bool)> {
        match self.history.first()? {
            &Event::Begun { route, amount, named } => Some((route, amount, named)),
            _ => None,
        }
    }

    pub(super) fn has_steps(&self) -> bool {
        self.begun().is_some_and(|(route, ..)| route != Route::Plain)
    }

    pub(super) fn saw(&self, is: impl Fn(&Event) -> bool) -> bool {
        self.history.iter().any(is)
    }

    pub(super) fn finals(&self) -> impl Iterator<Item = (u16, &str)> {
        self.history.iter().filter_map(|event| match event {
            Event::Final { status, body, .. } => Some((*status, body.as_str())),
            _ => None,
        })
    }

    pub(super) fn is_answered(&self) -> bool {
        self.saw(|event| matches!(event, Event::Final { .. } | Event::NotDone | Event::Parked))
    }

    pub(super) fn was_interrupted(&self) -> bool {
        self.saw(|event| matches!(event, Event::Interrupted))
    }

    /// The id and the amount of each.
    pub(super) fn charges(&self) -> impl Iterator<Item = (u64, u64)> {
        self.ledger.iter().filter_map(|entry| match *entry {
            Entry::Charged { charge, amount } => Some((charge, amount)),
            _ => None,
        })
    }

    pub(super) fn has_record(&self, state: State) -> bool {
        self.records.iter().any(|record| record.state == state)
    }

    /// Whether a record is left for a person to look into.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.has_record(State::Parked) || self.has_record(State::Unknown)
    }

    pub(super) fn has_alert(&self, kinds: &[&str]) -> bool {
        self.alerts.iter().any(|kind| kinds.contains(&kind.as_str()))
    }

    /// Whether its caller was told *not done*, and something was.
    pub(super) fn was_done_after_all(&self) -> bool {
        self.saw(|event| matches!(event, Event::NotDone))
            && (self.charges().next().is_some()
                || !self.orders.is_empty()
                || self.has_record(State::Finished))
    }

    /// Whether one attempt reached the servers twice.
    pub(super) fn was_copied(&self) -> bool {
        self.arrivals.iter().enumerate().any(|(at, attempt)| self.arrivals[..at].contains(attempt))
    }

    /// Only a fault that left a trace counts, so a delay or a pause that was waited out does not. Nor does anything
    /// count once the provider has said 429, which explains a retry by itself.
    pub(super) fn met_a_fault(&self) -> bool {
        let is_trace = |event: &Event| {
            matches!(
                event,
                Event::Sent { is_retry: true, .. } | Event::Interrupted | Event::Unknown | Event::Parked
            )
        };
        !self.ledger.iter().any(|entry| matches!(entry, Entry::Busy))
            && (self.saw(is_trace)
                || self.was_copied()
                || self.ledger.iter().any(|entry| matches!(entry, Entry::Recovery)))
    }
}
