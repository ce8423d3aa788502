//! What the rules are written with.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use onceward_protocol::Key;
use tokio::sync::Barrier;

use crate::store::{
    Claim, Claimed, Due, Guard, Namespace, Query, Record, RecordId, Selection, State, Store, StoreError,
    Timestamp, Token, Transition, Update,
};

pub(super) const HOUR: Duration = Duration::from_secs(3600);
/// A moment in 2001, which has come on any clock.
pub(super) const PAST: Timestamp = Timestamp(1_000_000_000_123_457);
/// A moment in 2191.
pub(super) const FUTURE: Timestamp = Timestamp(7_000_000_000_765_431);
/// The top bit is set, and a double cannot tell it from its neighbours.
pub(super) const OWNER: Token = Token(0xfedc_ba98_7654_3211);

pub(super) type Checked<T = ()> = Result<T, Violation>;

/// What a store did that a rule forbids.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

impl Violation {
    pub(super) fn new(seen: impl Into<String>) -> Self {
        Self(seen.into())
    }
}

impl From<StoreError> for Violation {
    fn from(error: StoreError) -> Self {
        Self(format!("a call failed: {error:?}"))
    }
}

pub(super) fn ensure(holds: bool, otherwise: &str) -> Checked {
    if holds { Ok(()) } else { Err(Violation::new(otherwise)) }
}

pub(super) fn same<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Checked {
    if found == expected {
        return Ok(());
    }
    let (found, expected) = (format!("{found:?}"), format!("{expected:?}"));
    Err(Violation(format!("{what}: expected {expected:.600}, found {found:.600}")))
}

/// A store under test, with a namespace that nothing else uses. Make one for each rule that you run by itself.
pub(super) struct Subject {
    pub(super) store: Arc<dyn Store>,
    pub(super) namespace: Namespace,
    pub(super) seed: u64,
}

impl Subject {
    /// Takes a new namespace in the store. The seed fixes the random histories.
    pub(super) fn new(store: Arc<dyn Store>, seed: u64) -> Self {
        let namespace = Namespace::new(&format!("conformance-{:x}", rand::random::<u128>()));
        Self { store, namespace, seed }
    }

    pub(super) fn neighbour(&self) -> Self {
        Self::new(self.store.clone(), self.seed)
    }

    pub(super) fn id_in(&self, scope: &str, key: &str) -> RecordId {
        self.namespace.id(scope, &Key::new(key).expect("the suite's keys are valid"))
    }

    /// Each name has its own scope, so that a store that shards by scope has records on every shard.
    pub(super) fn id(&self, name: impl ToString) -> RecordId {
        let name = name.to_string();
        self.id_in(&name, &name)
    }

    pub(super) fn everything(&self) -> Selection {
        Selection::Prefix(Bytes::copy_from_slice(self.namespace.prefix()))
    }

    /// Claims a new id for [`OWNER`].
    pub(super) async fn create(&self, id: RecordId) -> Checked<RecordId> {
        let claimed = self.store.claim(claim(&id, OWNER)).await?;
        ensure(matches!(claimed, Claimed::Won(_)), "the first claim of an id did not win")?;
        Ok(id)
    }

    pub(super) async fn create_in(&self, id: RecordId, state: State, due: Timestamp) -> Checked<RecordId> {
        let id = self.create(id).await?;
        self.write(moved(&id, Guard::Token(OWNER), to(state, Due::At(due)))).await?;
        Ok(id)
    }

    pub(super) async fn write(&self, update: Update) -> Checked {
        ensure(self.store.update(update).await?, "an update that passes its guard was turned down")
    }

    pub(super) async fn get(&self, id: &RecordId) -> Checked<Record> {
        self.store.read(id).await?.ok_or_else(|| Violation(format!("the record {id:?} is gone")))
    }

    pub(super) async fn still(&self, what: &str, id: &RecordId, before: &Record) -> Checked {
        same(what, &Record { now: before.now, ..self.get(id).await? }, before)
    }

    /// Follows the pages to their end, and sorts what they gave.
    pub(super) async fn list(&self, selection: &Selection, limit: usize) -> Checked<Vec<RecordId>> {
        let (mut ids, mut after) = (Vec::new(), None);
        loop {
            let page = self.store.list(Query { selection: selection.clone(), after, limit }).await?;
            page.missed.map_or(Ok(()), Err)?;
            ensure(page.ids.len() <= limit, "a page is longer than its limit")?;
            ids.extend(page.ids);
            after = page.next;
            if after.is_none() {
                ids.sort();
                return Ok(ids);
            }
        }
    }

    /// Checks both the list and the count of a selection.
    pub(super) async fn finds(&self, selection: Selection, limit: usize, mut ids: Vec<RecordId>) -> Checked {
        ids.sort();
        same(&format!("the list of {selection:?}"), &self.list(&selection, limit).await?, &ids)?;
        let count = self.store.count(selection.clone()).await?.count;
        same(&format!("the count of {selection:?}"), count, ids.len() as u64)
    }

    /// Reaps until this expired record is gone. Another reaper may hold it for a moment.
    pub(super) async fn reap_away(&self, id: &RecordId) -> Checked {
        let mut fruitless = 0;
        while self.store.read(id).await?.is_some() {
            ensure(fruitless < 50, "reaping leaves an expired record behind")?;
            if self.store.reap(1000).await? == 0 {
                fruitless += 1;
                tokio::time::sleep(Duration::from_millis(fruitless * 4)).await;
            }
        }
        Ok(())
    }

    /// Starts the calls at one moment, each in a task of its own, and gives their results in order.
    pub(super) async fn race<
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    >(
        &self,
        racers: u64,
        call: impl Fn(Arc<dyn Store>, u64) -> F,
    ) -> Checked<Vec<T>> {
        let start = Arc::new(Barrier::new(racers as usize));
        let tasks = (0..racers).map(|racer| {
            let (start, call) = (start.clone(), call(self.store.clone(), racer));
            tokio::spawn(async move {
                start.wait().await;
                call.await
            })
        });
        let results = try_join_all(tasks).await.map_err(|error| Violation(error.to_string()))?;
        Ok(results.into_iter().collect::<Result<_, _>>()?)
    }

    /// Leaves the namespace's records to the next reaper.
    pub(super) async fn clean_up(&self) -> Checked {
        let ids = self.list(&self.everything(), 500).await?;
        let expire = async |id| {
            let Some(record) = self.store.read(id).await? else { return Ok(false) };
            self.store.update(moved(id, record.unchanged(), to(State::Finished, Due::At(PAST)))).await
        };
        try_join_all(ids.iter().map(expire)).await?;
        Ok(())
    }
}

impl Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").field("seed", &self.seed).finish_non_exhaustive()
    }
}

pub(super) fn claim(id: &RecordId, token: Token) -> Claim {
    let head = format!("head of {}", token.0).into();
    Claim { id: id.clone(), token, lease: HOUR, head, request: "request".into() }
}

pub(super) fn to(state: State, due: Due) -> Transition {
    Transition { state, token: OWNER, due, wake: None, restart: false }
}

pub(super) fn moved(id: &RecordId, guard: Guard, transition: Transition) -> Update {
    Update { transition: Some(transition), ..Update::new(id.clone(), guard) }
}
