//! The workers, the operator's lists and reconciliation see every part of a store, and say so when they cannot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use onceward_harness::until;
use onceward_protocol::Key;
use onceward_server::State;
use onceward_server::reconcile::Drift;
use onceward_server::store::{Claim, Namespace, RecordId, Store};
use onceward_tests::shop::{Fate, SCOPE, Shop, run};

use crate::records::{everything, fill, list};

const KEYS: usize = 60;

fn keys(prefix: &str) -> impl Iterator<Item = String> {
    (0..KEYS).map(move |number| format!("{prefix}-{number}"))
}

fn id(key: &str) -> RecordId {
    Namespace::new("default").id(SCOPE, &Key::new(key).unwrap())
}

/// The keys that a listing gives, and whether it missed any.
async fn listed(shop: &Shop, state: State) -> (BTreeSet<String>, bool) {
    let (mut keys, mut missed, mut after) = (BTreeSet::new(), false, None);
    loop {
        let Ok(page) = shop.idempotency.list(state, after.as_deref()).await else { return (keys, true) };
        keys.extend(page.records.into_iter().map(|record| record.key));
        (missed, after) = (missed || !page.errors.is_empty(), page.next);
        if after.is_none() {
            return (keys, missed);
        }
    }
}

/// `kill` ends the server of the store's first part, so that whatever stops at it sees nothing.
///
/// Each check is tried until it holds, since on a loaded machine a living part may be missed too.
pub(crate) async fn see_all_parts_and_past_a_dead_one(store: impl Store, kill: impl FnOnce()) {
    let store = Arc::new(store);
    let shop = Shop::new(store.clone(), Duration::from_secs(600));
    let order = async |path, key: String, fate, state| {
        until("an order", async || {
            shop.order(path, &key, fate).await;
            shop.idempotency
                .lookup(SCOPE, &key)
                .await
                .is_ok_and(|found| found.is_some_and(|it| it.state == state))
        })
        .await;
    };
    join_all(keys("parked").map(|key| order("/park", key, Fate::ReplyLost, State::Parked))).await;
    join_all(keys("early").map(|key| order("/resend", key, Fate::RequestLost, State::Pending))).await;
    let complete = || {
        let completer = shop.idempotency.completer(shop.router.clone(), async |_| Some(()));
        completer.every(Duration::from_millis(50)).idle(Duration::from_millis(1)).spawn().unwrap()
    };
    let completer = complete();
    until("the completer", async || shop.report().len() == 2 * KEYS).await;
    until("a list", async || listed(&shop, State::Parked).await == (keys("parked").collect(), false)).await;
    until("a reconciliation", async || {
        let (summary, _) = run(&shop.reconciliation(), shop.report()).await;
        summary.is_clean() && [summary.agreed, summary.resolvable] == [KEYS as u64; 2]
    })
    .await;
    fill(&store, 0..KEYS, Duration::ZERO).await;
    until("the reaper", async || list(&store, everything()).await == (BTreeSet::new(), false)).await;

    completer.abort();
    join_all(keys("late").map(|key| order("/resend", key, Fate::RequestLost, State::Pending))).await;
    let head = store.read(&id("parked-0")).await.unwrap().unwrap().head;
    kill();
    let mut living = BTreeSet::new();
    for key in keys("parked").chain(keys("late")).chain(keys("lapsed")) {
        living.extend(store.read(&id(&key)).await.is_ok().then_some(key));
    }
    let living =
        |prefix| living.iter().filter(|key| key.starts_with(prefix)).cloned().collect::<BTreeSet<_>>();
    assert!((1..KEYS).contains(&living("parked").len()));
    until("a list past the dead part", async || {
        listed(&shop, State::Parked).await == (living("parked"), true)
    })
    .await;
    let (summary, _) = run(&shop.reconciliation(), shop.report()).await;
    assert!(!summary.is_clean() && summary.resolvable > 0, "{summary:?}");
    assert_eq!(summary.drift(Drift::ChargedWithNoRecord), 0);

    for key in living("lapsed") {
        let claim = Claim { lease: Duration::ZERO, head: head.clone(), ..crate::records::claim(&id(&key)) };
        store.claim(claim).await.unwrap();
    }
    until("the reaper to release lapsed leases", async || {
        listed(&shop, State::Pending).await.0.is_superset(&living("lapsed"))
    })
    .await;
    complete();
    until("the completer past the dead part", async || {
        shop.report().len() == 2 * KEYS + living("late").len()
    })
    .await;
}
