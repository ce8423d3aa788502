//! Turns calls into the arguments of `onceward_batch`, and its rows into answers.

use std::collections::HashMap;

use bytes::Bytes;
use sqlx::postgres::{PgBindIterExt, PgRow};
use sqlx::{PgConnection, Row};

use super::lone;
use super::timestamp::{PgTime, delay};
use crate::store::{Claim, Due, Guard, HistoryChange, Record, RecordId, State, Timestamp, Token, Update};

const BATCH: &str = "select * from onceward_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)";

pub(super) enum Call {
    Read(RecordId),
    Claim(Claim),
    Update(Update),
}

#[derive(Clone)]
pub(super) enum Answer {
    Won(Timestamp),
    Found(Option<Record>),
    Updated(bool),
    /// The call had no effect and proves nothing: it met a race, a lock, or its twin in the same batch.
    Again,
    /// The call had no effect: its record did not fit in the batch's answer.
    LeftOut,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Read,
    Claim,
    Update,
}

impl Call {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Read(_) => 0,
            Self::Claim(claim) => claim.head.len() + claim.request.len(),
            Self::Update(update) => update.size(),
        }
    }

    fn slot(&self) -> (Kind, &[u8]) {
        match self {
            Self::Read(id) => (Kind::Read, id.as_bytes()),
            Self::Claim(claim) => (Kind::Claim, claim.id.as_bytes()),
            Self::Update(update) => (Kind::Update, update.id.as_bytes()),
        }
    }
}

/// Runs the calls in one statement, and gives their answers in order.
pub(super) async fn run(connection: &mut PgConnection, calls: &[&Call]) -> sqlx::Result<Vec<Answer>> {
    if let [call] = calls
        && let Some(answer) = lone::run(connection, call).await?
    {
        return Ok(vec![answer]);
    }
    // Of calls of one kind for one id, only the first is sent.
    let mut first = HashMap::with_capacity(calls.len());
    let leaders: Vec<usize> =
        calls.iter().enumerate().map(|(at, call)| *first.entry(call.slot()).or_insert(at)).collect();
    let (mut reads, mut claims, mut updates) = (Vec::new(), Vec::new(), Vec::new());
    let mut answers = Vec::with_capacity(calls.len());
    for (at, call) in calls.iter().enumerate() {
        answers.push(match call {
            _ if leaders[at] != at => Answer::Again,
            Call::Read(id) => {
                reads.push(id.as_bytes());
                Answer::Found(None)
            }
            Call::Claim(claim) => {
                claims.push(claim);
                Answer::Again
            }
            Call::Update(update) => {
                updates.push(update);
                Answer::Updated(false)
            }
        });
    }

    let rows = statement(&reads, &claims, &updates).fetch_all(connection).await?;
    let (summary, found) = rows.split_last().ok_or(sqlx::Error::RowNotFound)?;
    let mut answer = |kind, id: &[u8], answer| {
        if let Some(&at) = first.get(&(kind, id)) {
            answers[at] = answer;
        }
    };
    for row in found {
        let kind = if row.try_get_unchecked(1)? { Kind::Read } else { Kind::Claim };
        let fitted = row.try_get_unchecked::<Option<i16>, _>(2)?.is_some();
        let result = if fitted { Answer::Found(Some(record(row, 2)?)) } else { Answer::LeftOut };
        answer(kind, row.try_get_unchecked(0)?, result);
    }
    let now = summary.try_get_unchecked::<PgTime, _>(12)?.0;
    let lists = [
        (13, Kind::Claim, Answer::Won(now)),
        (14, Kind::Update, Answer::Updated(true)),
        (15, Kind::Update, Answer::Again),
    ];
    for (column, kind, result) in lists {
        for id in summary.try_get_unchecked::<Option<Vec<Vec<u8>>>, _>(column)?.unwrap_or_default() {
            answer(kind, &id, result.clone());
        }
    }

    for (at, &leader) in leaders.iter().enumerate() {
        if leader != at && matches!(answers[leader], Answer::Found(_) | Answer::LeftOut) {
            answers[at] = answers[leader].clone();
        }
    }
    Ok(answers)
}

fn statement<'q>(
    reads: &[&[u8]],
    claims: &[&Claim],
    updates: &[&Update],
) -> sqlx::query::Query<'q, sqlx::Postgres, sqlx::postgres::PgArguments> {
    let transitions = || updates.iter().map(|update| update.transition);
    let revision = |update: &&Update| match update.guard {
        Guard::Unchanged(_, revision) => Some(revision.cast_signed()),
        _ => None,
    };
    let due_in = |due| if let Due::In(duration) = due { Some(delay(duration)) } else { None };
    let due_at = |due| if let Due::At(moment) = due { Some(PgTime(moment)) } else { None };
    sqlx::query(BATCH)
        .bind(reads)
        .bind(claims.iter().map(|claim| claim.id.as_bytes()).bind_iter())
        .bind(claims.iter().map(|claim| claim.token.0.cast_signed()).bind_iter())
        .bind(claims.iter().map(|claim| delay(claim.lease)).bind_iter())
        .bind(claims.iter().map(|claim| &claim.head[..]).bind_iter())
        .bind(claims.iter().map(|claim| &claim.request[..]).bind_iter())
        .bind(updates.iter().map(|update| update.id.as_bytes()).bind_iter())
        .bind(updates.iter().map(|update| update.guard.token().0.cast_signed()).bind_iter())
        .bind(updates.iter().map(revision).bind_iter())
        .bind(updates.iter().map(|update| flags(update)).bind_iter())
        .bind(transitions().map(|to| Some(to?.state as i16)).bind_iter())
        .bind(transitions().map(|to| Some(to?.token.0.cast_signed())).bind_iter())
        .bind(transitions().map(|to| due_in(to?.due)).bind_iter())
        .bind(transitions().map(|to| due_at(to?.due)).bind_iter())
        .bind(transitions().map(|to| to?.wake.map(PgTime)).bind_iter())
        .bind(updates.iter().map(|update| update.head.as_deref()).bind_iter())
        .bind(updates.iter().map(|update| update.request.as_deref()).bind_iter())
        .bind(
            updates
                .iter()
                .map(|update| update.history.as_ref().map(|change| &change.bytes()[..]))
                .bind_iter(),
        )
        .bind(updates.iter().map(|update| update.response.as_deref()).bind_iter())
}

fn flags(update: &Update) -> i16 {
    let bits = [
        matches!(update.guard, Guard::Running(_)),
        update.transition.is_some_and(|to| to.restart),
        matches!(update.history, Some(HistoryChange::Replace(_))),
    ];
    bits.into_iter().rev().fold(0, |flags, bit| flags << 1 | i16::from(bit))
}

/// Reads the record whose columns start at `first`.
pub(super) fn record(row: &PgRow, first: usize) -> sqlx::Result<Record> {
    let time = |column: usize| row.try_get_unchecked(first + column).map(|PgTime(time)| time);
    let bytes = |column: usize| row.try_get_unchecked(first + column).map(Bytes::copy_from_slice);
    let state = State::from_number(row.try_get_unchecked::<i16, _>(first)?.into());
    Ok(Record {
        state: state.ok_or_else(|| {
            sqlx::Error::Decode("a record is in a state that this release does not know".into())
        })?,
        token: Token(row.try_get_unchecked::<i64, _>(first + 1)?.cast_unsigned()),
        revision: row.try_get_unchecked::<i32, _>(first + 2)?.cast_unsigned(),
        started: time(3)?,
        due: time(4)?,
        wake: row.try_get_unchecked::<Option<PgTime>, _>(first + 5)?.map(|PgTime(time)| time),
        head: bytes(6)?,
        request: bytes(7)?,
        history: bytes(8)?,
        response: bytes(9)?,
        now: time(10)?,
    })
}
