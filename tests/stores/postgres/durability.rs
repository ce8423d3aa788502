//! The database's defaults never cost a claim.

use futures_util::future::join_all;
use onceward_harness::Postgres;
use onceward_server::store::{PostgresStore, State, Store};

use super::{open, works};
use crate::support::{claim, id, pay, settle, won};

#[tokio::test]
async fn what_was_acknowledged_survives_a_crash_though_commits_default_to_asynchronous() {
    let settings =
        Postgres::builder().setting("synchronous_commit", "off").setting("wal_writer_delay", "10s");
    let mut cluster = settings.start();
    let url = cluster.url();
    // A crash after each kind of write, since a later durable commit would save an earlier one.
    let mut crash = async || {
        cluster.crash();
        cluster.restart();
        open(&url).await
    };
    let mut store = open(&url).await;
    pay(&store, 0).await;
    // A lone call has statements of its own.
    for keys in [1..2, 2..5] {
        let claims = async |store: &PostgresStore, token| {
            join_all(keys.clone().map(|key| store.claim(claim(key, token)))).await
        };
        assert!(claims(&store, 1).await.into_iter().all(won));

        store = crash().await;
        assert!(!claims(&store, 2).await.into_iter().any(won));
        let settles = join_all(keys.clone().map(|key| store.update(settle(key, 1, "paid")))).await;
        assert!(settles.into_iter().all(Result::unwrap));

        store = crash().await;
        let record = store.read(&id(keys.start)).await.unwrap().unwrap();
        assert_eq!((record.state, &record.response[..]), (State::Finished, &b"paid"[..]));
    }
}

#[tokio::test]
async fn a_stronger_commit_setting_is_kept() {
    let database = Postgres::shared().database();
    open(&database.url()).await;
    // A deferred trigger runs at the commit, after the store's function has returned.
    database.sql(
        "create table seen (setting text);
         create function note() returns trigger language plpgsql as
             $$ begin insert into seen values (current_setting('synchronous_commit')); return null; end $$;
         create constraint trigger note after insert on onceward_records initially deferred
             for each row execute function note()",
    );
    for (key, setting) in (0..).zip(["off", "local", "remote_write", "on", "remote_apply"]) {
        database.sql(&format!("alter database {} set synchronous_commit = {setting}", database.name()));
        pay(&open(&database.url()).await, key).await;
    }
    assert_eq!(database.sql("select string_agg(setting, ' ') from seen"), "on on on on remote_apply");
}

#[tokio::test(flavor = "multi_thread")]
async fn stricter_default_isolation_fails_no_call() {
    for level in ["serializable", "repeatable read"] {
        let database = Postgres::shared().database();
        database.sql(&format!(
            "alter database {} set default_transaction_isolation = '{level}'",
            database.name()
        ));
        works(&database.url()).await;
    }
}
