//! However small the table was when a statement was planned, the statement stays cheap as it grows.

use std::time::Duration;

use futures_util::future::join_all;
use onceward_harness::{Database, Postgres};
use onceward_server::store::{Guard, PostgresStore, Query, Selection, State, Store, Token, Update};

use super::{disconnected, open};
use crate::support::{claim, id, namespace, pay, settle, won};

/// How many records of each large kind the grown table has.
const MANY: usize = 6000;

/// Adds records in the scope `kind`, which are due about `due` from now.
fn add(database: &Database, kind: &str, state: State, due: &str, count: usize) {
    let prefix: String = namespace().scope_prefix(kind).iter().map(|byte| format!("{byte:02x}")).collect();
    let state = state as u8;
    database.sql(&format!(
        "insert into onceward_records (id, token, started, due, wake, revision, state, head, request, history, response)
         select '\\x{prefix}'::bytea || n::text::bytea, 1, now(), due, case when {state} = 1 then due end, 0, {state}, '', '', '', ''
         from generate_series(1, {count}) n, lateral (select now() + interval '{due}' + n * interval '1 ms' due) it"
    ));
}

/// Runs every statement, in every form, and says how many records its counts had to count.
async fn exercise(store: &PostgresStore, round: u64) -> u64 {
    let keys = || round * 3..round * 3 + 3;
    assert!(join_all(keys().map(|key| store.claim(claim(key, 1)))).await.into_iter().all(won));
    assert!(!won(store.claim(claim(round * 3, 2)).await));
    store.read(&id(round * 3)).await.unwrap().unwrap();
    for guard in [Guard::Unchanged(Token(1), 0), Guard::Running(Token(1)), Guard::Running(Token(2))] {
        assert_eq!(store.update(Update::new(id(round * 3), guard)).await.unwrap(), guard.token() == Token(1));
    }
    assert!(
        join_all(keys().map(|key| store.update(settle(key, 1, "paid"))))
            .await
            .into_iter()
            .all(Result::unwrap)
    );
    pay(store, 1000 + round).await;
    store.reap(2).await.unwrap();

    let listed = State::ALL.into_iter().filter(|state| state.is_listed());
    let mut selections: Vec<_> = listed
        .flat_map(|state| [Selection::State(namespace(), state), Selection::Due(namespace(), state)])
        .collect();
    selections.push(Selection::Awake(namespace(), Duration::ZERO));
    selections
        .extend(["account", "finished"].map(|scope| Selection::Prefix(namespace().scope_prefix(scope))));
    for selection in &selections {
        let first = Query { selection: selection.clone(), after: None, limit: 1 };
        let after = store.list(first.clone()).await.unwrap().next;
        store.list(Query { after, ..first }).await.unwrap();
    }
    let mut counted = 0;
    for selection in selections.into_iter().chain([Selection::Expired]) {
        counted += store.count(selection).await.unwrap().count;
    }
    counted
}

pub(crate) async fn stay_cheap(cluster: &Postgres) {
    // What is done to the table before the statements are planned, how many records it has then, and what follows.
    for (before, few, after) in [
        ("select", 0, "select"),
        ("vacuum analyze", 0, "select"),
        ("analyze", 2, "select"),
        ("analyze", 2, "analyze"),
    ] {
        let database = cluster.database();
        let store = open(&database.url()).await;
        database.sql("alter table onceward_records set (autovacuum_enabled = off)");
        for state in State::ALL {
            add(&database, &format!("early {state:?}"), state, "3 hours", few);
        }
        let tidy = |command| {
            database.sql(&format!("{command} {}", if command == "select" { "" } else { "onceward_records" }))
        };
        tidy(before);
        let mut counted = 0;
        // PostgreSQL may settle on a generic plan at a statement's sixth run.
        for round in 0..6 {
            counted += exercise(&store, round).await;
        }
        add(&database, "finished", State::Finished, "1 hour", MANY);
        add(&database, "expired", State::Finished, "-2 hours", MANY);
        add(&database, "running", State::Running, "1 hour", MANY);
        add(&database, "pending", State::Pending, "-1 hour", MANY);
        add(&database, "unknown", State::Unknown, "2 hours", 3);
        tidy(after);
        counted += exercise(&store, 6).await;

        drop(store);
        disconnected(&database).await;
        let read = "select seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes i where i.relid = t.relid) \
                    from pg_stat_user_tables t where relname = 'onceward_records'";
        let read: u64 = database.sql(read).parse().unwrap();
        println!("{before}, {few}, {after}: {read} rows read, {counted} of them for counts");
        assert!((counted..counted + MANY as u64 / 2).contains(&read));
    }
}

#[tokio::test]
async fn no_statement_scans_a_table_that_has_grown() {
    stay_cheap(Postgres::shared()).await;
}
