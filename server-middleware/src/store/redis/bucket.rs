//! A share of the records, with an index of its own. Its keys hash to one slot, so one script can write them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use redis::{FromRedisValue, Value};
use tokio::time::sleep;

use super::batch::{Answer, Call};
use super::format;
use super::router::Router;
use super::session::Script;
use crate::store::spread::{Part, Server};
use crate::store::time::micros;
use crate::store::{Page, Query, RecordId, Selection, StoreError, Tally, Timestamp};

/// The most members that one script goes through, since the server does nothing else meanwhile.
const STRIDE: usize = 500;
/// With the pauses between them, about 3 s.
const REDIRECTS: u32 = 16;

type Strings = Vec<Vec<u8>>;

pub(super) struct Bucket {
    number: usize,
    index: Arc<str>,
    router: Arc<Router>,
}

/// Where a selection's members stand in the index.
struct Range {
    prefix: Vec<u8>,
    /// How long ago the time after the prefix must be.
    age: Option<Duration>,
    /// Where the id starts in a member.
    skip: usize,
}

impl Range {
    fn of(selection: &Selection) -> Self {
        let timed = |tag: u8, namespace: &[u8], age| Self {
            prefix: [&[tag], namespace].concat(),
            age,
            skip: 1 + namespace.len() + 8,
        };
        match selection {
            Selection::Prefix(prefix) => Self { prefix: [b"i", &prefix[..]].concat(), age: None, skip: 1 },
            Selection::State(namespace, state) => timed(b'0' + *state as u8, namespace.prefix(), None),
            Selection::Due(namespace, state) => {
                timed(b'0' + *state as u8, namespace.prefix(), Some(Duration::ZERO))
            }
            Selection::Awake(namespace, idle) => timed(b'w', namespace.prefix(), Some(*idle)),
            Selection::Expired => timed(b'x', &[], Some(Duration::ZERO)),
        }
    }
}

impl Bucket {
    pub(super) fn new(number: usize, router: Arc<Router>) -> Self {
        Self { number, index: format::index_key(number).into(), router }
    }

    pub(super) async fn call(
        &self,
        script: Script,
        id: Option<&RecordId>,
        arguments: Vec<Vec<u8>>,
    ) -> Result<(Value, Timestamp), StoreError> {
        let record = id.map(|id| format::record_key(&self.index, id));
        let (mut call, mut redirects) = (Call { script, index: self.index.clone(), record, arguments }, 0);
        loop {
            let (returned, answer) = self.router.node_of(self.number).send(call).await?;
            match answer {
                Answer::Given(value, now) => return Ok((value, now)),
                Answer::Failed(error) => return Err(error),
                Answer::Again => {}
                Answer::Moved if redirects == REDIRECTS => {
                    return Err(StoreError::refused("the key's slot is moving to another node"));
                }
                Answer::Moved => {
                    redirects += 1;
                    sleep(Duration::from_millis(2 << redirects.min(7))).await;
                }
            }
            call = returned;
        }
    }

    async fn scan<T: FromRedisValue>(
        &self,
        action: &str,
        range: &Range,
        after: &[u8],
        limit: usize,
    ) -> Result<(T, Timestamp), StoreError> {
        let age = range.age.map(|age| micros(age).to_string()).unwrap_or_default();
        let (limit, skip) = (limit.to_string(), range.skip.to_string());
        let arguments =
            [action.as_bytes(), &range.prefix, age.as_bytes(), after, limit.as_bytes(), skip.as_bytes()];
        let answer = self.call(Script::Scan, None, arguments.map(<[u8]>::to_vec).into()).await;
        let (value, now) = answer.map_err(StoreError::unknown)?;
        Ok((redis::from_redis_value(value).map_err(StoreError::unreadable)?, now))
    }

    /// Counts members that are not ordered by `due`, which has to be read from their records.
    async fn count_slowly(&self, range: &Range) -> Result<Tally, StoreError> {
        let (mut tally, mut after) = (Tally::default(), Vec::new());
        loop {
            let ((mut members, dues), now): ((Strings, Strings), _) =
                self.scan("dues", range, &after, STRIDE).await?;
            tally.count += members.len() as u64;
            let overdue = dues.iter().filter_map(|due| format::time(due)).map(|due| now.since(due));
            tally.overdue = overdue.fold(tally.overdue, Duration::max);
            if members.len() < STRIDE {
                return Ok(tally);
            }
            after = members.swap_remove(STRIDE - 1);
        }
    }
}

impl Part for Bucket {
    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        let (range, limit) = (Range::of(&query.selection), query.limit.min(STRIDE));
        if query.after.as_ref().is_some_and(|after| !after.starts_with(&range.prefix)) {
            return Err(StoreError::malformed_cursor());
        }
        let ((members,), _): ((Strings,), _) =
            self.scan("list", &range, &query.after.unwrap_or_default(), limit).await?;
        let ids = members.iter().filter_map(|member| member.get(range.skip..)).map(Bytes::copy_from_slice);
        let next = members.get(limit - 1).map(|last| Bytes::copy_from_slice(last));
        Ok(Page { ids: ids.map(RecordId::from_bytes).collect(), next, missed: None })
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        let range = Range::of(&selection);
        if matches!(selection, Selection::Prefix(_) | Selection::Awake(..)) {
            return self.count_slowly(&range).await;
        }
        let ((first, count), now): ((Strings, u64), _) = self.scan("count", &range, &[], 1).await?;
        let due = first.first().and_then(|member| format::time(member.get(range.prefix.len()..)?));
        Ok(Tally { count, overdue: now.since(due.unwrap_or(now)), missed: None })
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        let (range, mut reaped) = (Range::of(&Selection::Expired), 0);
        loop {
            let ((gone,), _): ((Vec<Value>,), _) =
                self.scan("reap", &range, &[], STRIDE.min(limit - reaped)).await?;
            reaped += gone.len();
            if gone.len() < STRIDE || reaped == limit {
                return Ok(reaped);
            }
        }
    }

    fn server(&self) -> Arc<Server> {
        self.router.node_of(self.number).server.clone()
    }
}
