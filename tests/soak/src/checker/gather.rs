//! Sorts the files and the tables by intent.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::{PgConnection, query_as};
use tower::BoxError;

use super::facts::{Facts, Record, State};
use crate::evidence::{Alert, Arrival, Event, History, Ledger, read_all};

const ORDERS: &str = "select intent, id from orders";
const RECEIPTS: &str = "select intent, order_id, charge from receipts";
const RECORDS: &str = "select encode(substr(id, 21), 'escape'), state, response from onceward_records";

struct Window {
    start: u64,
    facts: Vec<Facts>,
}

impl Window {
    fn note(&mut self, intent: u64, note: impl FnOnce(&mut Facts)) {
        intent.checked_sub(self.start).and_then(|at| self.facts.get_mut(at as usize)).map(note);
    }
}

pub(super) async fn window(
    folder: &Path,
    database: &mut PgConnection,
    intents: Range<u64>,
) -> Result<Vec<Facts>, BoxError> {
    let mut window = Window { start: intents.start, facts: intents.map(|_| Facts::default()).collect() };
    let mut keys = HashMap::new();
    read_all(folder, |History(intent, event)| {
        window.note(intent, |facts| {
            if let Event::Sent { key, .. } = &event {
                keys.insert(key.clone(), intent);
            }
            facts.history.push(event);
        });
    })?;
    read_all(folder, |Ledger(intent, entry)| window.note(intent, |facts| facts.ledger.push(entry)))?;
    read_all(folder, |Arrival { intent, attempt }| {
        window.note(intent, |facts| facts.arrivals.push(attempt))
    })?;
    read_all(folder, |Alert { kind, key, .. }| {
        if let Some(intent) = key.and_then(|key| keys.get(&key)) {
            window.note(*intent, |facts| facts.alerts.push(kind));
        }
    })?;

    let mut rows = query_as::<_, (i64, i64)>(ORDERS).fetch(&mut *database);
    while let Some((intent, order)) = rows.try_next().await? {
        window.note(intent.cast_unsigned(), |facts| facts.orders.push(order.cast_unsigned()));
    }
    drop(rows);
    let mut rows = query_as::<_, (i64, i64, Option<i64>)>(RECEIPTS).fetch(&mut *database);
    while let Some((intent, order, charge)) = rows.try_next().await? {
        let receipt = (order.cast_unsigned(), charge.map(i64::cast_unsigned));
        window.note(intent.cast_unsigned(), |facts| facts.receipts.push(receipt));
    }
    drop(rows);
    let mut rows = query_as::<_, (String, i16, Vec<u8>)>(RECORDS).fetch(database);
    while let Some((key, state, response)) = rows.try_next().await? {
        let Some(intent) = keys.get(&key) else { continue };
        let state = match state {
            2 => State::Parked,
            3 => State::Unknown,
            4 => State::NotDone,
            5 => State::Finished,
            _ => State::Unfinished,
        };
        let response = String::from_utf8_lossy(&response);
        let response = response[response.find('{').unwrap_or(response.len())..].to_owned();
        window.note(*intent, |facts| facts.records.push(Record { state, response }));
    }
    Ok(window.facts)
}
