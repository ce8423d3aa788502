use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use onceward_server::store::{
    Claim, Claimed, Guard, Page, Query, Record, RecordId, Selection, Store, StoreError, StoreErrorKind,
    Tally, Update,
};
use tokio::sync::watch;

/// A kind of call to the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Claim,
    Read,
    Renewal,
    /// Any update but a renewal.
    Write,
    /// The workers' listing and reaping.
    Scan,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Refuse,
    /// The call waits until it is healed.
    Hang,
    /// The call is made, and its answer is lost.
    LoseReply,
    /// A claim's answer is lost, and the claim stays on its way until `deliver`.
    Detain,
}

/// One node's link to a real store.
pub(crate) struct Flaky {
    store: Arc<dyn Store>,
    faults: watch::Sender<HashMap<Op, Fault>>,
    calls: Mutex<HashMap<Op, usize>>,
    hangs: AtomicUsize,
    detained: Mutex<Option<Claim>>,
}

impl Flaky {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            faults: Default::default(),
            calls: Mutex::default(),
            hangs: 0.into(),
            detained: Mutex::default(),
        }
    }

    pub(crate) fn fail(&self, op: Op, fault: Fault) {
        self.faults.send_modify(|faults| _ = faults.insert(op, fault));
    }

    pub(crate) fn heal_only(&self, op: Op) {
        self.faults.send_modify(|faults| _ = faults.remove(&op));
    }

    pub(crate) fn heal(&self) {
        self.faults.send_modify(HashMap::clear);
    }

    /// How many such calls have begun.
    pub(crate) fn calls(&self, op: Op) -> usize {
        self.calls.lock().unwrap().get(&op).copied().unwrap_or_default()
    }

    /// How many calls have been made to hang.
    pub(crate) fn hangs(&self) -> usize {
        self.hangs.load(SeqCst)
    }

    pub(crate) async fn deliver(&self) {
        let claim = self.detained.lock().unwrap().take().unwrap();
        assert!(matches!(self.store.claim(claim).await, Ok(Claimed::Won(_))));
    }

    async fn pass<T>(
        &self,
        op: Op,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        *self.calls.lock().unwrap().entry(op).or_default() += 1;
        let mut faults = self.faults.subscribe();
        self.hangs.fetch_add(usize::from(faults.borrow().get(&op) == Some(&Fault::Hang)), SeqCst);
        let fault = faults.wait_for(|it| it.get(&op) != Some(&Fault::Hang)).await.unwrap().get(&op).copied();
        let lost = || Err(StoreError::new(StoreErrorKind::Unknown, "the test lost the answer"));
        match fault {
            Some(Fault::Refuse) => Err(StoreError::new(StoreErrorKind::Refused, "the test cut the link")),
            Some(Fault::LoseReply) => call.await.and_then(|_| lost()),
            Some(Fault::Detain) => lost(),
            _ => call.await,
        }
    }
}

#[async_trait]
impl Store for Flaky {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        if self.faults.borrow().get(&Op::Claim) == Some(&Fault::Detain) {
            *self.detained.lock().unwrap() = Some(claim.clone());
        }
        self.pass(Op::Claim, self.store.claim(claim)).await
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.pass(Op::Read, self.store.read(id)).await
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        let op = if matches!(update.guard, Guard::Running(_)) { Op::Renewal } else { Op::Write };
        self.pass(op, self.store.update(update)).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.pass(Op::Scan, self.store.list(query)).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.store.count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.pass(Op::Scan, self.store.reap(limit)).await
    }
}
