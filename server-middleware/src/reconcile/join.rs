//! Brings together the charges and payments of each intent, in bounded memory.
//!
//! An entry is a line of JSON, `[name, rank, entry]`, so sorting the lines groups them by name and orders them by
//! rank. One sort by key lets entries that share a key share an intent; a second groups them by intent.

use std::io;

use serde::{Deserialize, Serialize};

use super::Charge;
use super::payment::Expectation;
use super::sort::{Merge, Sorter};

/// What each of the two sorts holds in memory.
const BUDGET: usize = 8 << 20;
/// How many charges, and how many payments, of one intent are kept.
const KEPT: usize = 100;

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    Theirs(Charge),
    Ours(Expectation),
}

/// The best that is known about what an entry pays for.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Name {
    Intent(String),
    Key(String),
    Charge(String),
}

/// All that is known about one intent.
#[derive(Default)]
pub(super) struct Group {
    pub(super) intent: Option<String>,
    /// Ordered by id. An id stands twice only with two amounts.
    pub(super) charges: Vec<Charge>,
    /// Those that say the most come first, and so are kept.
    pub(super) payments: Vec<Expectation>,
    /// How many ids the charges have, kept or not.
    pub(super) charged: u64,
    /// Payments were left out.
    pub(super) overflowed: bool,
}

pub(super) struct Join {
    by_key: Sorter,
    by_intent: Sorter,
}

impl Entry {
    fn key(&self) -> Option<&String> {
        match self {
            Self::Theirs(charge) => charge.key.as_ref(),
            Self::Ours(payment) => payment.recorded.derived_key.as_ref(),
        }
    }

    fn name(&self) -> Name {
        let (intent, id) = match self {
            Self::Theirs(charge) => (&charge.intent, &charge.id),
            // A payment always has an intent or a key.
            Self::Ours(payment) => (&payment.intent, &payment.recorded.key),
        };
        match (intent, self.key()) {
            (Some(intent), _) => Name::Intent(intent.clone()),
            (None, Some(key)) => Name::Key(key.clone()),
            (None, None) => Name::Charge(id.clone()),
        }
    }
}

impl Join {
    pub(super) fn new() -> Self {
        Self { by_key: Sorter::new(BUDGET), by_intent: Sorter::new(BUDGET) }
    }

    pub(super) fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let Some(key) = entry.key() else { return file(&mut self.by_intent, &entry.name(), entry) };
        // The first of a key's entries names its intent for the others.
        let rank = match entry {
            Entry::Ours(payment) if payment.intent.is_some() => 0,
            Entry::Theirs(charge) if charge.intent.is_some() => 1,
            _ => 2,
        };
        self.by_key.push(serde_json::to_vec(&(key, rank, entry))?)
    }

    pub(super) fn finish(mut self) -> io::Result<Groups> {
        let mut first: Option<(String, u8, Name)> = None;
        for line in self.by_key.finish()? {
            let (key, rank, entry): (String, u8, Entry) = serde_json::from_slice(&line?)?;
            first.take_if(|(earlier, ..)| *earlier != key);
            let (_, first_rank, name) = first.get_or_insert_with(|| (key, rank, entry.name()));
            // Charges that share a key and name two intents stay apart, unless a record says which is meant.
            let name = if *first_rank == rank { &entry.name() } else { &*name };
            file(&mut self.by_intent, name, &entry)?;
        }
        Ok(Groups { lines: self.by_intent.finish()?, open: None })
    }
}

fn file(by_intent: &mut Sorter, name: &Name, entry: &Entry) -> io::Result<()> {
    let rank = match entry {
        Entry::Theirs(_) => 0,
        Entry::Ours(payment) => 1 + payment.recorded.standing as u8,
    };
    by_intent.push(serde_json::to_vec(&(name, rank, entry))?)
}

pub(super) struct Groups {
    lines: Merge,
    open: Option<(Name, Group)>,
}

impl Groups {
    /// The next groups, or none at the end.
    pub(super) fn batch(&mut self) -> io::Result<Vec<Group>> {
        let (mut batch, mut entries) = (Vec::new(), 0);
        for line in &mut self.lines {
            let (name, _, entry): (Name, u8, Entry) = serde_json::from_slice(&line?)?;
            batch.extend(self.open.take_if(|(open, _)| *open != name).map(|(_, group)| group));
            let (_, group) = self.open.get_or_insert_with(|| {
                let intent = if let Name::Intent(intent) = &name { Some(intent.clone()) } else { None };
                (name, Group { intent, ..Group::default() })
            });
            group.add(entry);
            entries += 1;
            if entries >= 1024 && !batch.is_empty() {
                return Ok(batch);
            }
        }
        batch.extend(self.open.take().map(|(_, group)| group));
        Ok(batch)
    }
}

impl Group {
    fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Theirs(charge) => {
                match self.charges.last_mut().filter(|last| last.id == charge.id) {
                    Some(last) if last.amount == charge.amount => {
                        last.key = last.key.take().or(charge.key);
                        return;
                    }
                    Some(_) => {}
                    None => self.charged += 1,
                }
                // The latest stays, to tell a repeat of it.
                self.charges.truncate(KEPT - 1);
                self.charges.push(charge);
            }
            Entry::Ours(payment) if self.payments.len() < KEPT => {
                // A store may list a record twice.
                let new = &payment.recorded;
                let mut known = self.payments.iter().map(|known| &known.recorded);
                if !known.any(|it| (&it.scope, &it.key, &it.step) == (&new.scope, &new.key, &new.step)) {
                    self.payments.push(payment);
                }
            }
            Entry::Ours(_) => self.overflowed = true,
        }
    }
}
