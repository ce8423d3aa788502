//! A real store, some of whose calls go wrong.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use onceward_server::store::{
    Claim, Claimed, Guard, Page, Query, Record, RecordId, Selection, Store, StoreError, StoreErrorKind,
    Tally, Update,
};
use tokio::sync::watch;

/// A kind of call to the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    /// A claim.
    Claim,
    /// A read.
    Read,
    /// The renewal of a lease.
    Renewal,
    /// Any update but a renewal.
    Write,
    /// The workers' listing and reaping.
    Scan,
}

/// What goes wrong with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The call is not made.
    Refuse,
    /// The call waits until it is healed.
    Hang,
    /// The call is made, and its answer is lost.
    LoseReply,
    /// A claim's answer is lost, and the claim stays on its way until `deliver`.
    Detain,
    /// The call is made, and answered this much later.
    Delay(Duration),
}

type Rule = Box<dyn FnMut(&Update) -> Option<Fault> + Send>;

/// One node's link to a real store.
pub struct Flaky {
    store: Arc<dyn Store>,
    faults: watch::Sender<HashMap<Op, Fault>>,
    rule: Mutex<Option<Rule>>,
    calls: Mutex<HashMap<Op, usize>>,
    hangs: AtomicUsize,
    detained: Mutex<Option<Claim>>,
}

impl Flaky {
    /// A link with no faults yet.
    pub fn new(store: impl Store) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::new(store),
            rule: Mutex::default(),
            faults: Default::default(),
            calls: Mutex::default(),
            hangs: 0.into(),
            detained: Mutex::default(),
        })
    }

    /// Every such call meets the fault, until it is healed.
    pub fn fail(&self, op: Op, fault: Fault) {
        self.faults.send_modify(|faults| _ = faults.insert(op, fault));
    }

    /// Each update meets the fault that the rule gives, which cannot be `Hang`.
    pub fn fail_updates(&self, rule: impl FnMut(&Update) -> Option<Fault> + Send + 'static) {
        *self.rule.lock().unwrap() = Some(Box::new(rule));
    }

    /// Only the next such update meets the fault.
    pub fn fail_once(&self, fault: Fault, when: impl Fn(&Update) -> bool + Send + 'static) {
        let mut fault = Some(fault);
        self.fail_updates(move |update| fault.take_if(|_| when(update)));
    }

    /// Ends the fault of such calls.
    pub fn heal_only(&self, op: Op) {
        self.faults.send_modify(|faults| _ = faults.remove(&op));
    }

    /// Ends every fault.
    pub fn heal(&self) {
        self.faults.send_modify(HashMap::clear);
        *self.rule.lock().unwrap() = None;
    }

    /// How many such calls have begun.
    pub fn calls(&self, op: Op) -> usize {
        self.calls.lock().unwrap().get(&op).copied().unwrap_or_default()
    }

    /// How many calls have been made to hang.
    pub fn hangs(&self) -> usize {
        self.hangs.load(SeqCst)
    }

    /// Lets the detained claim land.
    pub async fn deliver(&self) {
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
        suffer(fault, call).await
    }
}

async fn suffer<T>(
    fault: Option<Fault>,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let lost = || Err(StoreError::new(StoreErrorKind::Unknown, "the test lost the answer"));
    match fault {
        Some(Fault::Refuse) => Err(StoreError::new(StoreErrorKind::Refused, "the test cut the link")),
        Some(Fault::LoseReply) => call.await.and_then(|_| lost()),
        Some(Fault::Detain) => lost(),
        Some(Fault::Delay(delay)) => {
            let answer = call.await;
            tokio::time::sleep(delay).await;
            answer
        }
        Some(Fault::Hang) | None => call.await,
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
        let fault = self.rule.lock().unwrap().as_mut().and_then(|rule| rule(&update));
        self.pass(op, suffer(fault, self.store.update(update))).await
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

    fn transactions(&self, id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        self.store.transactions(id)
    }
}
