//! Turns a batch of calls into one pipeline, and decides what each reply proves.

use std::collections::BTreeMap;
use std::sync::Arc;

use redis::{Pipeline, ServerError, Value};

use super::format::{self, AGAIN, YES};
use super::session::{Script, Session};
use crate::store::{StoreError, StoreErrorKind, Timestamp};

pub(super) struct Call {
    pub(super) script: Script,
    /// The key of its bucket's index.
    pub(super) index: Arc<str>,
    /// The key of its record. A scan has none.
    pub(super) record: Option<Vec<u8>>,
    pub(super) arguments: Vec<Vec<u8>>,
}

#[derive(Clone)]
pub(super) enum Answer {
    Given(Value, Timestamp),
    /// The call did not run, and may be sent again: its script was lost, or its batch was too large.
    Again,
    /// The call did not run, because its bucket has moved or is moving.
    Moved,
    Failed(StoreError),
}

/// Gives the answers in order, and whether the session is fit for more.
pub(super) async fn run(session: &mut Session, calls: &[&Call]) -> (Vec<Answer>, bool) {
    metrics::histogram!("onceward_store_batch_size", "store" => "redis").record(calls.len() as f64);
    // Calls of one kind in one bucket share a script. Each scan has its own.
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (at, call) in calls.iter().enumerate() {
        groups.entry((call.script, &*call.index, call.record.is_none().then_some(at))).or_default().push(at);
    }
    let mut pipeline = Pipeline::with_capacity(groups.len() + 1);
    for (&(script, index, _), members) in &groups {
        let records = || members.iter().filter_map(|&at| calls[at].record.as_deref());
        pipeline.add_command(session.call(script)).arg(1 + records().count()).arg(index);
        for argument in
            records().chain(members.iter().flat_map(|&at| &calls[at].arguments).map(Vec::as_slice))
        {
            pipeline.arg(argument);
        }
    }
    let must_be_safe = calls.iter().any(|call| call.script != Script::Scan);
    let (replies, mut safe) = match session.send(pipeline, must_be_safe).await {
        Ok(sent) => sent,
        Err(error) => return (vec![Answer::Failed(error); calls.len()], false),
    };

    let mut answers = vec![Answer::Failed(StoreError::unknown("a call got no answer")); calls.len()];
    // The bucket of the last script that ran, if no write of ours followed what it saw.
    let (mut uncovered, mut fit) = (None, true);
    for ((&(script, index, _), members), reply) in groups.iter().zip(replies) {
        match parse(reply) {
            Ok((wrote, now, values)) => {
                uncovered = (!wrote && script != Script::Scan).then_some(index);
                members.iter().zip(values).for_each(|(&at, value)| answers[at] = answer(value, now));
            }
            Err(answer) => {
                fit &= matches!(answer, Answer::Moved);
                members.iter().for_each(|&at| answers[at] = answer.clone());
            }
        }
    }
    if let (Some(index), Ok(())) = (uncovered, &safe) {
        safe = session.cover_reads(index).await;
    }
    if let Err(error) = &safe {
        for answer in answers.iter_mut().filter(|answer| matches!(answer, Answer::Given(..))) {
            *answer = Answer::Failed(error.clone());
        }
    }
    (answers, fit && safe.is_ok())
}

fn parse(reply: Value) -> Result<(bool, Timestamp, Vec<Value>), Answer> {
    let strange = || Answer::Failed(StoreError::unknown("a script's reply is malformed"));
    match reply {
        Value::ServerError(error) => Err(failure(error)),
        Value::Array(parts) => match <[Value; 3]>::try_from(parts) {
            Ok([Value::Int(wrote), Value::BulkString(now), Value::Array(values)]) => {
                Ok((wrote == YES, format::time(&now).ok_or_else(strange)?, values))
            }
            _ => Err(strange()),
        },
        _ => Err(strange()),
    }
}

fn answer(value: Value, now: Timestamp) -> Answer {
    match value {
        Value::Int(AGAIN) => Answer::Again,
        Value::ServerError(error) => failure(error),
        value => Answer::Given(value, now),
    }
}

fn failure(error: ServerError) -> Answer {
    let kind = match error.code() {
        "NOSCRIPT" => return Answer::Again,
        // ASK is not followed: while a slot moves key by key, a record and its index may be on different nodes.
        "MOVED" | "ASK" | "TRYAGAIN" => return Answer::Moved,
        "OOM" => StoreErrorKind::Full,
        // These stop a script before its first write.
        "CLUSTERDOWN" | "NOREPLICAS" | "READONLY" | "MISCONF" | "LOADING" | "MASTERDOWN" | "BUSY" => {
            StoreErrorKind::Refused
        }
        _ => StoreErrorKind::Unknown,
    };
    Answer::Failed(StoreError::new(kind, error))
}
