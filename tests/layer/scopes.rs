//! Whose a key is.

use onceward_server::{Idempotency, MemoryStore, Scope};

use crate::rig::*;

on_both_stores!(accounts_of_any_length_have_their_own_keys, services_on_one_store_have_their_own_keys);

async fn accounts_of_any_length_have_their_own_keys(site: Site) {
    let (node, long) = (site.node(), "x".repeat(100_000));
    let app = node.app(Policy::plain());
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let owners = [("a", "bc"), ("ab", "c"), ("A", "bc"), ("é\0'", "bc"), (&long_a, "bc"), (&long_b, "bc")];
    for gist in ["201 final", "201 final replayed"] {
        for (run, (account, key)) in (1..).zip(owners) {
            app.send(post(key).account(account)).await.is(gist).says(&format!("charge {run}"));
        }
    }
    assert_eq!(node.idempotency.lookup(&long_b, "bc").await.unwrap().unwrap().scope, long_b);
}

async fn services_on_one_store_have_their_own_keys(site: Site) {
    let (billing, twin) = (site.node(), site.node());
    let payouts = site.node_with(|it| it.namespace(format!("{}-payouts", site.namespace)));
    billing.app(Policy::plain()).send(post("k").answered(status(500))).await.is("500 unknown");
    payouts.app(Policy::plain()).send(post("k").body("another")).await.is("201 final");
    twin.app(Policy::plain()).send(post("k")).await.is("500 unknown replayed");
    for (node, listed) in [(twin, 1), (payouts, 0)] {
        assert_eq!(node.idempotency.list(State::Unknown, None).await.unwrap().records.len(), listed);
    }
}

#[tokio::test]
async fn a_request_without_an_identity_is_refused_and_shares_nothing() {
    let app = Site::memory().app(Policy::plain());
    app.send(post("k").anonymous()).await.is("500 scope-missing");
    app.send(post("k").account("")).await.is("500 scope-missing");
    assert_eq!(app.runs(), 0);
}

#[tokio::test]
async fn a_scope_can_come_from_the_head_or_be_global() {
    let with = |scope| App::new(Idempotency::new(MemoryStore::new(), scope).layer());
    let by_host = with(Scope::from_request(|request| request.uri.host().map(str::to_owned)));
    by_host.send(post("k").to("http://a.test/")).await.is("201 final");
    by_host.send(post("k").to("http://b.test/")).await.is("201 final");
    by_host.send(post("k")).await.is("500 scope-missing");

    let global = with(Scope::global());
    global.send(post("k")).await.is("201 final");
    global.send(post("k").anonymous()).await.is("201 final replayed");
}
