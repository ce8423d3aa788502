//! A primary dies under load, and its standby is promoted.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward_examples::proxy::Proxy;
use onceward_harness::{Postgres, until};
use onceward_server::store::{Claimed, PostgresStore, State, Store};
use tokio::time::{sleep, timeout};

use super::{open, sessions};
use crate::support::{claim, id, settle, won};

const CALLERS: u64 = 16;
const PATIENCE: Duration = Duration::from_secs(1);

/// What the callers were told.
#[derive(Default)]
struct History {
    stop: AtomicBool,
    next_key: AtomicU64,
    failures: AtomicU64,
    /// A key stands here once for each time that its handler would have run.
    ran: Mutex<Vec<u64>>,
    settled: Mutex<Vec<u64>>,
}

impl History {
    fn settled(&self) -> usize {
        self.settled.lock().unwrap().len()
    }

    async fn attempt(&self, store: &PostgresStore, key: u64) -> Option<()> {
        let token = fastrand::u64(..);
        if let Claimed::Won(_) = timeout(PATIENCE, store.claim(claim(key, token))).await.ok()?.ok()? {
            self.ran.lock().unwrap().push(key);
            if timeout(PATIENCE, store.update(settle(key, token, key.to_string()))).await.ok()?.ok()? {
                self.settled.lock().unwrap().push(key);
            }
        }
        Some(())
    }

    async fn call(self: Arc<Self>, store: PostgresStore) {
        while !self.stop.load(SeqCst) {
            let key = self.next_key.fetch_add(1, SeqCst);
            while self.attempt(&store, key).await.is_none() {
                self.failures.fetch_add(1, SeqCst);
                sleep(Duration::from_millis(20)).await;
            }
        }
    }
}

/// What a failover cost.
#[derive(Debug, Default, PartialEq)]
struct Losses {
    acknowledged_while_stalled: usize,
    ran_twice: usize,
    results_lost: usize,
}

async fn fail_over(synchronous: bool) -> Losses {
    // The store must wait for the standby even where the application's other commits do not.
    let mut primary = Postgres::builder().setting("synchronous_commit", "local").start();
    let database = primary.database();
    let replication = Proxy::start(primary.address(), 0).unwrap();
    let standby = primary.standby_through(replication.address().port());
    if synchronous {
        primary.configure("synchronous_standby_names", "standby");
        until("the standby to be synchronous", async || {
            primary.sql("select sync_state from pg_stat_replication") == "sync"
        })
        .await;
    }
    // It stands for the address that follows the primary.
    let address = Proxy::start(primary.address(), 0).unwrap();
    let url = database.url_at(address.address().port());
    let nodes = [open(&url).await, open(&url).await];
    // The stores connect on their first call, and so get this. It must not end their wait for the standby.
    database.sql(&format!("alter database {} set statement_timeout = '800ms'", database.name()));
    let history = Arc::new(History::default());
    let start_callers =
        || (0..CALLERS).map(|n| tokio::spawn(history.clone().call(nodes[n as usize % 2].clone())));
    let mut callers: Vec<_> = start_callers().collect();
    until("load", async || history.settled() > 300).await;

    replication.stall();
    // No key from this one on can reach the standby. New callers bring such keys, though the others are stuck.
    let first_stalled = history.next_key.load(SeqCst);
    callers.extend(start_callers());
    let failures = history.failures.load(SeqCst);
    let ran_since = || history.ran.lock().unwrap().iter().filter(|key| **key >= first_stalled).count();
    until("callers to get through, or to give up more than once on a waiting commit", async || {
        ran_since() > 100
            || history.failures.load(SeqCst) > failures + 4 * CALLERS
                && sessions(&database, "wait_event = 'SyncRep'") > 0
    })
    .await;
    primary.crash();
    let acknowledged_while_stalled = ran_since();
    drop(replication);

    standby.promote();
    address.redirect(standby.address());
    let before = history.settled();
    until("service to return", async || history.settled() > before + 300).await;
    history.stop.store(true, SeqCst);
    for caller in callers {
        caller.await.unwrap();
    }

    standby.sql(&format!("alter database {} reset statement_timeout", database.name()));
    let auditor = open(&url).await;
    let mut results_lost = 0;
    let (ran, settled) = (history.ran.lock().unwrap().clone(), history.settled.lock().unwrap().clone());
    for key in settled {
        let record = auditor.read(&id(key)).await.unwrap();
        results_lost += usize::from(
            !record.is_some_and(|it| it.state == State::Finished && it.response == key.to_string()),
        );
    }
    let keys = BTreeSet::from_iter(&ran);
    let mut ran_twice = ran.len() - keys.len();
    for key in keys {
        ran_twice += usize::from(won(auditor.claim(claim(*key, 1)).await));
    }
    Losses { acknowledged_while_stalled, ran_twice, results_lost }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs two clusters under load"]
async fn promoting_a_synchronous_standby_loses_nothing() {
    assert_eq!(fail_over(true).await, Losses::default());
}

/// The documentation's warning is true, and the test above can fail.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs two clusters under load"]
async fn promoting_an_asynchronous_standby_loses_claims_and_results() {
    let losses = fail_over(false).await;
    assert!(
        losses.acknowledged_while_stalled > 0 && losses.ran_twice > 0 && losses.results_lost > 0,
        "{losses:?}"
    );
}
