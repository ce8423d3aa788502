//! Lists, counts and reaps over the parts of a store, so that a silent part holds up none of the others.

mod hash;

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

pub(super) use self::hash::part_of;
use super::{Page, Query, Selection, StoreError, StoreErrorKind, Tally};

/// How long a part may take over one call. Two of these fit within the engine's 5 s.
const PATIENCE: Duration = Duration::from_secs(2);
/// No part is asked once a call has lasted this long.
const LAST_START: Duration = Duration::from_millis(2500);
/// How long a silent server is passed over, so that it does not slow every page and every round of the reaper.
const REST: Duration = Duration::from_secs(5);
/// The most parts that are listed at once.
const WIDEST: usize = 128;

/// A share of a store's records.
pub(super) trait Part: Sync {
    fn list(&self, query: Query) -> impl Future<Output = Result<Page, StoreError>> + Send;
    fn count(&self, selection: Selection) -> impl Future<Output = Result<Tally, StoreError>> + Send;
    fn reap(&self, limit: usize) -> impl Future<Output = Result<usize, StoreError>> + Send;
    /// The server that holds it now. Parts may share one.
    fn server(&self) -> Arc<Server>;
}

/// Remembers when a server last stayed silent.
pub(super) struct Server {
    name: String,
    silent: Mutex<Option<Instant>>,
}

impl Server {
    pub(super) fn new(name: String) -> Arc<Self> {
        Arc::new(Self { name, silent: Mutex::new(None) })
    }

    /// Runs a call that is quick on a healthy server, and passes the server over for a while if it is not.
    async fn ask<T>(
        self: Arc<Self>,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        if self.silent.lock().is_none_or(|since| since.elapsed() >= REST) {
            match timeout(PATIENCE, call).await {
                Ok(result) => return result,
                Err(_) => *self.silent.lock() = Some(Instant::now()),
            }
        }
        Err(self.late())
    }

    fn late(&self) -> StoreError {
        StoreError::unknown(format!("{} did not answer in time", self.name))
    }
}

/// Goes through the parts in turn. A cursor is a part's number, and then that part's own cursor.
///
/// While parts have little to give, more are asked at once: a cluster has too many for a round trip each.
pub(super) async fn list(parts: &[impl Part], query: Query) -> Result<Page, StoreError> {
    let (mut at, mut after) = match query.after {
        None => (0, None),
        Some(mut cursor) => {
            let at = cursor.try_get_u16().ok().map(usize::from).filter(|&at| at < parts.len());
            (at.ok_or_else(StoreError::malformed_cursor)?, Some(cursor).filter(|rest| !rest.is_empty()))
        }
    };
    let (start, mut page, mut width) = (Instant::now(), Page::default(), 1);
    while at < parts.len() {
        if after.is_some() && !page.ids.is_empty()
            || page.ids.len() >= query.limit
            || start.elapsed() > LAST_START
        {
            page.next =
                Some([&(at as u16).to_be_bytes()[..], &after.unwrap_or_else(Bytes::new)].concat().into());
            break;
        }
        let limit = query.limit - page.ids.len();
        let asks = parts[at..].iter().take(width).map(|part| {
            part.server().ask(part.list(Query {
                selection: query.selection.clone(),
                after: after.take(),
                limit,
            }))
        });
        let (results, end) = (join_all(asks).await, at + width);
        for result in results {
            match result {
                // A part's cursor is opaque, so its page cannot be cut. It is asked again, for fewer.
                Ok(found) if page.ids.len() + found.ids.len() > query.limit => break,
                Ok(found) => {
                    page.ids.extend(found.ids);
                    after = found.next;
                }
                Err(error) if error.kind() == StoreErrorKind::Invalid => return Err(error),
                Err(error) => page.missed = Some(error),
            }
            if after.is_some() {
                break;
            }
            at += 1;
        }
        width = if at == end { WIDEST.min(8 * width) } else { 1 };
    }
    Ok(page)
}

/// Adds up the parts that answer. It fails only if none does.
pub(super) async fn count(parts: &[impl Part], selection: Selection) -> Result<Tally, StoreError> {
    // A large count is slow on a healthy server too, so it is no reason to pass that server over.
    let calls = parts.iter().map(|part| async {
        let count = timeout(2 * PATIENCE, part.count(selection.clone())).await;
        count.unwrap_or_else(|_| Err(part.server().late()))
    });
    let (mut total, mut answered) = (Tally::default(), false);
    for result in join_all(calls).await {
        match result {
            Ok(tally) => {
                total.count += tally.count;
                total.overdue = total.overdue.max(tally.overdue);
                answered = true;
            }
            Err(error) => total.missed = Some(error),
        }
    }
    match total.missed {
        Some(error) if !answered => Err(error),
        _ => Ok(total),
    }
}

/// Shares out the limit, and hands what some parts leave to those that had more. It fails only if none answers.
pub(super) async fn reap<P: Part>(parts: &[P], limit: usize) -> Result<usize, StoreError> {
    let mut waiting: Vec<&P> = parts.iter().collect();
    let (start, mut reaped, mut answered, mut failure) = (Instant::now(), 0, false, None);
    while reaped < limit && !waiting.is_empty() && start.elapsed() <= LAST_START {
        let round: Vec<_> = waiting.drain(..waiting.len().min(limit - reaped)).collect();
        let share = (limit - reaped) / round.len();
        let results = join_all(round.iter().map(|part| part.server().ask(part.reap(share)))).await;
        for (part, result) in round.into_iter().zip(results) {
            match result {
                Ok(count) => {
                    (reaped, answered) = (reaped + count, true);
                    waiting.extend((count == share).then_some(part));
                }
                Err(error) => failure = Some(error),
            }
        }
    }
    failure.filter(|_| !answered).map_or(Ok(reaped), Err)
}
