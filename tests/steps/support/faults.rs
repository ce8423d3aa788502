use std::any::Any;
use std::sync::{Arc, Mutex};

use onceward_server::store::{
    Claim, Claimed, Page, Query, Record, RecordId, Selection, Store, StoreError, StoreErrorKind, Tally,
    Update, async_trait,
};

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// The write is not made.
    Refuse,
    /// The write is made, and its answer is lost.
    LoseAnswer,
    /// The write is made, and answered this much later.
    Delay(std::time::Duration),
}

type Rule = Box<dyn FnMut(&Update) -> Option<Fault> + Send>;

/// A real store, some of whose updates go wrong. Clones share the rule.
#[derive(Clone)]
pub(crate) struct Faulty {
    store: Arc<dyn Store>,
    rule: Arc<Mutex<Rule>>,
}

impl Faulty {
    pub(crate) fn new(store: impl Store) -> Self {
        Self { store: Arc::new(store), rule: Arc::new(Mutex::new(Box::new(|_| None))) }
    }

    pub(crate) fn set(&self, rule: impl FnMut(&Update) -> Option<Fault> + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    pub(crate) fn once(&self, fault: Fault, when: impl Fn(&Update) -> bool + Send + 'static) {
        let mut fault = Some(fault);
        self.set(move |update| fault.take_if(|_| when(update)));
    }
}

/// Whether the update records an event of this kind.
pub(crate) fn holds(event: &str) -> impl Fn(&Update) -> bool + use<> {
    let start = format!("{{\"{event}\"");
    move |update| update.history.as_ref().is_some_and(|change| change.bytes().starts_with(start.as_bytes()))
}

#[async_trait]
impl Store for Faulty {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        self.store.claim(claim).await
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.store.read(id).await
    }

    async fn update(&self, update: Update) -> Result<bool, StoreError> {
        let fault = self.rule.lock().unwrap()(&update);
        if let Some(Fault::Refuse) = fault {
            return Err(StoreError::new(StoreErrorKind::Refused, "refused by the test"));
        }
        let written = self.store.update(update).await;
        match fault {
            Some(Fault::LoseAnswer) => {
                return Err(StoreError::new(StoreErrorKind::Unknown, "lost by the test"));
            }
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }
        written
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.store.list(query).await
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.store.count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.store.reap(limit).await
    }

    fn transactions(&self, id: &RecordId) -> Option<&(dyn Any + Send + Sync)> {
        self.store.transactions(id)
    }
}
