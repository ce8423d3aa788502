//! What an attempt knows about its steps. The handler writes it through `Operation`, and the attempt reads it when
//! the handler ends, so no error handling in between can hide a failed step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::lifecycle::{Fault, Standing};
use super::{Boundary, Owner, WATCHER, Watcher};
use crate::format::history::{self, Event, Step};

pub(crate) struct Progress {
    pub(crate) owner: Owner,
    pub(super) taken_over: bool,
    state: Mutex<State>,
    changed: Notify,
    watcher: Option<Arc<dyn Watcher>>,
}

#[derive(Default)]
struct State {
    steps: HashMap<String, Step>,
    /// Recorded by earlier attempts, and not yet reached by this one.
    ahead: HashSet<String>,
    reached: HashSet<String>,
    /// Steps that began and did not end. One that was cancelled stays counted.
    open: usize,
    history_len: usize,
    fault: Option<Fault>,
    /// Events that go with the attempt's last write, as their own failed.
    unsaved: Vec<Event>,
    /// The whole response, once `finish` has committed it.
    committed: Option<Bytes>,
    closed: bool,
}

/// Whether a step may do new work.
pub(crate) enum Begun {
    Yes,
    /// A step has failed, or the handler has ended.
    Stopped,
    /// Earlier attempts recorded this step, and this one has not reached it.
    Behind(String),
}

impl Progress {
    pub(super) fn new(
        owner: Owner,
        recorded: Option<HashMap<String, Step>>,
        history_len: usize,
    ) -> Arc<Self> {
        let (taken_over, steps) = (recorded.is_some(), recorded.unwrap_or_default());
        let state = State { ahead: steps.keys().cloned().collect(), steps, history_len, ..State::default() };
        let watcher = WATCHER.try_get().ok().filter(|watcher| watcher.follows(&owner));
        Arc::new(Self { owner, taken_over, state: Mutex::new(state), changed: Notify::new(), watcher })
    }

    /// Where the test kit may end the attempt. Unwinding drops what a crash would lose, and prints nothing.
    pub(crate) async fn cross(&self, step: &str, boundary: Boundary) {
        if let Some(watcher) = &self.watcher
            && watcher.crashes(Some(step), boundary).await
        {
            self.fail(Fault::Failed);
            std::panic::resume_unwind(Box::new("the test kit crashed this attempt"));
        }
    }

    /// The test kit crashes an attempt only while no call is out, so none can land late.
    pub(crate) fn calls_can_linger(&self) -> bool {
        self.watcher.is_none()
    }

    /// Gives what is recorded under a name, or `None` if this attempt has used the name before.
    pub(crate) fn reach(&self, name: &str) -> Option<Step> {
        let mut state = self.state.lock();
        state.reached.insert(name.to_owned()).then(|| state.steps.get(name).cloned().unwrap_or_default())
    }

    /// Counts a recorded step as understood.
    pub(crate) fn pass(&self, name: &str) {
        let mut state = self.state.lock();
        if state.ahead.remove(name) && state.ahead.is_empty() {
            self.changed.notify_waiters();
        }
    }

    pub(crate) fn predates(&self, name: &str) -> bool {
        let state = self.state.lock();
        !state.ahead.is_empty() && !state.steps.contains_key(name)
    }

    pub(crate) fn begin(&self) -> Begun {
        let mut state = self.state.lock();
        if state.closed || state.fault.is_some() {
            return Begun::Stopped;
        }
        if let Some(name) = state.ahead.iter().min() {
            return Begun::Behind(name.clone());
        }
        state.open += 1;
        Begun::Yes
    }

    pub(crate) fn end(&self) {
        self.state.lock().open -= 1;
    }

    /// Waits until `begin` no longer gives `Behind`.
    pub(crate) async fn caught_up(&self) {
        loop {
            let changed = self.changed.notified();
            if matches!(&*self.state.lock(), state if state.ahead.is_empty() || state.fault.is_some()) {
                return;
            }
            changed.await;
        }
    }

    /// Whether a step was cancelled, or a call that this attempt reached is unresolved.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only atomic steps use it"))]
    pub(crate) fn has_loose_steps(&self) -> bool {
        let state = self.state.lock();
        state.open > 0 || (state.ahead.is_empty() && state.has_doubt())
    }

    pub(crate) fn history_len(&self) -> usize {
        self.state.lock().history_len
    }

    /// Takes note of an event that is `length` bytes long when encoded.
    pub(crate) fn note(&self, event: &Event, length: usize) {
        let mut state = self.state.lock();
        state.history_len += length;
        history::apply(&mut state.steps, event);
    }

    pub(crate) fn save_later(&self, event: Event) {
        self.state.lock().unsaved.push(event);
    }

    pub(super) fn take_unsaved(&self) -> Vec<Event> {
        std::mem::take(&mut self.state.lock().unsaved)
    }

    pub(crate) fn fail(&self, fault: Fault) {
        let weight = |fault: &Fault| match fault {
            Fault::Wait(_) => 0,
            Fault::Failed => 1,
            Fault::Park(_) => 2,
            Fault::Fenced => 3,
        };
        let mut state = self.state.lock();
        if state.fault.as_ref().is_none_or(|earlier| weight(earlier) < weight(&fault)) {
            state.fault = Some(fault);
        }
        self.changed.notify_waiters();
    }

    pub(crate) fn has_fault(&self) -> bool {
        self.state.lock().fault.is_some()
    }

    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only atomic steps use it"))]
    pub(crate) fn commit(&self, response: Bytes) {
        self.state.lock().committed = Some(response);
    }

    pub(crate) fn committed(&self) -> Option<Bytes> {
        self.state.lock().committed.clone()
    }

    pub(crate) fn has_steps(&self) -> bool {
        !self.state.lock().steps.is_empty()
    }

    pub(super) fn close(&self) -> Standing {
        if let Some(watcher) = self.watcher.as_ref().filter(|_| self.committed().is_none())
            && watcher.crashes(None, Boundary::Returned).now_or_never() == Some(true)
        {
            self.fail(Fault::Failed);
        }
        let mut state = self.state.lock();
        state.closed = true;
        Standing {
            has_effects: self.taken_over || !state.steps.is_empty(),
            taken_over: self.taken_over,
            loose_ends: state.open > 0 || !state.ahead.is_empty() || state.has_doubt(),
            fault: state.fault.clone(),
        }
    }

    /// A recorded step that this attempt has not reached.
    pub(crate) fn missed(&self) -> Option<String> {
        self.state.lock().ahead.iter().min().cloned()
    }
}

impl State {
    fn has_doubt(&self) -> bool {
        self.steps.values().any(|step| step.doubt().is_some())
    }
}
