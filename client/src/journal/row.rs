//! An entry as both SQL journals store it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use onceward_protocol::Key;

use super::error::source;
use super::{Entry, State};
use crate::JournalError;

/// The columns `revision, state, key, time_ms, data`.
pub(super) type Row = (i64, i16, String, i64, Vec<u8>);

pub(super) fn entry((revision, state, key, time_ms, data): Row) -> Result<Entry, JournalError> {
    let corrupt = |column| JournalError::Corrupt(source(format!("an entry's {column} is not valid")));
    let time = u64::try_from(time_ms).ok().and_then(|ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
    Ok(Entry {
        revision,
        state: State::from_code(state).ok_or_else(|| corrupt("state"))?,
        key: Key::new(key).map_err(|_| corrupt("key"))?,
        time: time.ok_or_else(|| corrupt("time"))?,
        data: data.into(),
    })
}

pub(super) fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(i64::MAX)
}
