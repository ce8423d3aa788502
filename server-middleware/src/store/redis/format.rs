//! The stored format, version 1, and the arguments of the scripts that write it. Numbers are big-endian.
//!
//! | Key | Holds |
//! | --- | --- |
//! | `onceward:format` | The version and the number of buckets, as in `1 256`. |
//! | `onceward:{BUCKET}:r` + id | A record: version (1 byte), state (1), token (8), revision (4), started, due and wake (8 each), then head, request, history and response, each after its length (4). |
//! | `onceward:{BUCKET}:i` | The bucket's index, a sorted set that is ordered by its members' bytes. |
//!
//! The index holds `i` + id for every record; the state's digit + namespace + due + id for a listed one; `x` + due +
//! id for one that expires; and `w` + namespace + wake + id for one that has a wake. No key has a time to live.

use bytes::{Buf, BufMut, Bytes};

use crate::store::time::micros;
use crate::store::{Claim, Due, Guard, HistoryChange, Record, RecordId, State, Timestamp, Token, Update};

pub(super) const VERSION: u8 = 1;
pub(super) const FORMAT_KEY: &str = "onceward:format";
const NO_WAKE: i64 = -1;

pub(super) const NO: i64 = 0;
pub(super) const YES: i64 = 1;
pub(super) const AGAIN: i64 = 2;

pub(super) fn index_key(bucket: usize) -> String {
    format!("onceward:{{{bucket}}}:i")
}

pub(super) fn record_key(index: &str, id: &RecordId) -> Vec<u8> {
    [&index.as_bytes()[..index.len() - 1], b"r", id.as_bytes()].concat()
}

pub(super) fn claim(claim: &Claim) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32 + claim.head.len() + claim.request.len());
    bytes.put_u64(claim.token.0);
    bytes.put_i64(micros(claim.lease));
    with_fields(bytes, [Some(&claim.head), Some(&claim.request), None, None])
}

pub(super) fn update(update: &Update) -> Vec<u8> {
    let to = update.transition;
    // From the lowest bit up, as update.lua names them.
    let flags = [
        matches!(update.guard, Guard::Running(_)),
        matches!(update.guard, Guard::Unchanged(..)),
        to.is_some(),
        to.is_some_and(|to| matches!(to.due, Due::In(_))),
        to.is_some_and(|to| to.restart),
        update.head.is_some(),
        update.request.is_some(),
        matches!(update.history, Some(HistoryChange::Append(_))),
        matches!(update.history, Some(HistoryChange::Replace(_))),
        update.response.is_some(),
    ];
    let mut bytes = Vec::with_capacity(55 + update.size());
    bytes.put_u16((0..).zip(flags).map(|(bit, set)| u16::from(set) << bit).sum());
    bytes.put_u64(update.guard.token().0);
    bytes.put_u32(if let Guard::Unchanged(_, revision) = update.guard { revision } else { 0 });
    bytes.put_u8(to.map_or(0, |to| to.state as u8));
    bytes.put_u64(to.map_or(0, |to| to.token.0));
    bytes.put_i64(to.map_or(0, |to| match to.due {
        Due::In(delay) => micros(delay),
        Due::At(moment) => moment.0.max(0),
    }));
    bytes.put_i64(to.and_then(|to| to.wake).map_or(NO_WAKE, |wake| wake.0.max(0)));
    let history = update.history.as_ref().map(HistoryChange::bytes);
    with_fields(bytes, [update.head.as_ref(), update.request.as_ref(), history, update.response.as_ref()])
}

fn with_fields(mut bytes: Vec<u8>, fields: [Option<&Bytes>; 4]) -> Vec<u8> {
    for field in fields {
        let field = field.map_or(&[][..], |field| field);
        bytes.put_u32(field.len() as u32);
        bytes.put_slice(field);
    }
    bytes
}

pub(super) fn time(bytes: &[u8]) -> Option<Timestamp> {
    Some(Timestamp(i64::from_be_bytes(*bytes.first_chunk()?)))
}

pub(super) fn record(mut bytes: Bytes, now: Timestamp) -> Option<Record> {
    if bytes.len() < 38 || bytes.get_u8() != VERSION {
        return None;
    }
    let (state, token, revision) =
        (State::from_number(bytes.get_u8().into())?, bytes.get_u64(), bytes.get_u32());
    let [started, due, wake] = [(); 3].map(|()| Timestamp(bytes.get_i64()));
    let mut field = || {
        let length = bytes.try_get_u32().ok()? as usize;
        (length <= bytes.len()).then(|| bytes.split_to(length))
    };
    let (head, request, history, response) = (field()?, field()?, field()?, field()?);
    let (token, wake) = (Token(token), Some(wake).filter(|wake| wake.0 != NO_WAKE));
    Some(Record { state, token, revision, started, due, wake, head, request, history, response, now })
}
