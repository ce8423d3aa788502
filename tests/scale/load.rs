//! Callers that keep claiming and settling new keys, and remember what they were told.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use onceward_harness::{until, until_some};
use onceward_server::store::{Claimed, Store};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::records::{HOUR, claim, id, response, settle};

/// The callers give up sooner than the engine does, so that a silent server does not hold them all for long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Keys by their numbers.
#[derive(Default, Clone)]
pub(crate) struct Seen {
    pub(crate) won: Vec<usize>,
    pub(crate) settled: Vec<usize>,
    pub(crate) failed: Vec<usize>,
}

pub(crate) struct Load {
    store: Arc<dyn Store>,
    next: Arc<AtomicUsize>,
    seen: Arc<Mutex<Seen>>,
    callers: JoinSet<()>,
}

impl Load {
    pub(crate) fn start(store: impl Store) -> Self {
        let (next, seen) = Default::default();
        let mut load = Self { store: Arc::new(store), next, seen, callers: JoinSet::new() };
        for _ in 0..32 {
            load.callers.spawn(call(load.store.clone(), load.next.clone(), load.seen.clone()));
        }
        load
    }

    /// Every key from this number on is first claimed after this call.
    pub(crate) fn mark(&self) -> usize {
        self.next.load(SeqCst)
    }

    /// Waits until what has become of the keys from `mark` on passes the test.
    pub(crate) async fn until(&self, what: &str, mark: usize, test: impl Fn(&Seen) -> bool) {
        until(what, async || test(&self.since(mark))).await;
    }

    pub(crate) fn since(&self, mark: usize) -> Seen {
        let seen = self.seen.lock().unwrap();
        let later = |numbers: &[usize]| numbers.iter().copied().filter(|&number| number >= mark).collect();
        Seen { won: later(&seen.won), settled: later(&seen.settled), failed: later(&seen.failed) }
    }

    /// Stops, and retries every key whose claim was acknowledged: none may win again, or lose its result.
    pub(crate) async fn verify(mut self) {
        self.callers.shutdown().await;
        let Seen { won, mut settled, .. } = self.since(0);
        settled.sort_unstable();
        let retry = async |number| {
            let id = id(number);
            match until_some("a retry to be answered", async || self.store.claim(claim(&id)).await.ok()).await
            {
                Claimed::Won(_) => panic!("{id:?} would run twice"),
                Claimed::Held(record) if settled.binary_search(&number).is_ok() => {
                    assert_eq!(record.response, response(&id), "{id:?} lost its result");
                }
                Claimed::Held(_) => {}
            }
        };
        stream::iter(won).for_each_concurrent(256, retry).await;
    }
}

async fn call(store: Arc<dyn Store>, next: Arc<AtomicUsize>, seen: Arc<Mutex<Seen>>) {
    loop {
        let number = next.fetch_add(1, SeqCst);
        let id = id(number);
        if let Ok(Ok(Claimed::Won(_))) = timeout(PATIENCE, store.claim(claim(&id))).await {
            seen.lock().unwrap().won.push(number);
            if let Ok(Ok(true)) = timeout(PATIENCE, store.update(settle(&id, HOUR))).await {
                seen.lock().unwrap().settled.push(number);
                continue;
            }
        }
        seen.lock().unwrap().failed.push(number);
        sleep(Duration::from_millis(10)).await;
    }
}
