use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use onceward_server::{Call, CallOutcome};
use tokio::sync::watch;

/// A provider that gives scripted outcomes, and then `Done("ok")`. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Calls(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    outcomes: VecDeque<CallOutcome<String>>,
    keys: Vec<String>,
}

impl Calls {
    pub(crate) fn giving(outcomes: impl IntoIterator<Item = CallOutcome<String>>) -> Self {
        Self(Arc::new(Mutex::new(Script { outcomes: outcomes.into_iter().collect(), keys: Vec::new() })))
    }

    pub(crate) async fn make(&self, call: Call) -> CallOutcome<String> {
        let mut script = self.0.lock().unwrap();
        script.keys.push(call.key().to_owned());
        script.outcomes.pop_front().unwrap_or(CallOutcome::Done("ok".into()))
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        self.0.lock().unwrap().keys.clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.keys().len()
    }
}

/// Holds up the first who passes, until it is opened.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<(bool, bool)>);

impl Gate {
    pub(crate) async fn pass(&self) {
        if self.0.send_if_modified(|(reached, _)| !std::mem::replace(reached, true)) {
            self.0.subscribe().wait_for(|(_, open)| *open).await.unwrap();
        }
    }

    pub(crate) async fn reached(&self) {
        onceward_harness::until("the gate to be reached", async || self.0.borrow().0).await;
    }

    pub(crate) fn open(&self) {
        self.0.send_modify(|(_, open)| *open = true);
    }
}
