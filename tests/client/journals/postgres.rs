//! Entries in the caller's own transaction, and a database that fails.

use onceward_client::{Error, JournalError, PostgresJournal, Profile};
use onceward_harness::Postgres;
use sqlx::PgPool;

use crate::support::*;

#[tokio::test]
async fn a_staged_entry_exists_only_if_its_transaction_commits() {
    let (api, tables) = (Api::start([created()]).await, Tables::new().await);
    let client = api.client_on(tables.open().await);
    let mut tx = tables.pool.begin().await.unwrap();
    let staged = charge(&client).operation("invoice").stage(&mut tx).await.unwrap();
    assert!(pending(&client).await.is_empty());
    tx.rollback().await.unwrap();
    assert_matches!(staged.send().await, Err(Error::NotPending(_)));

    for _ in 0..2 {
        let mut tx = tables.pool.begin().await.unwrap();
        let staged = charge(&client).operation("invoice").stage(&mut tx).await.unwrap();
        let other = charge(&client).body("{}").operation("invoice").stage(&mut tx).await;
        assert_matches!(other, Err(Error::NameReused(_)));
        assert_matches!(charge(&client).stage(&mut tx).await, Err(Error::InvalidRequest(_)));
        tx.commit().await.unwrap();
        assert_eq!(staged.send().await.unwrap().text(), RECEIPT);
    }
    api.saw_one_operation(1);
}

#[tokio::test]
async fn resume_sends_a_staged_entry_once_however_old() {
    let (api, tables) = (Api::start([lost()]).await, Tables::new().await);
    let client = api.builder_on(tables.open().await).profile(Profile::no_deduplication()).build().unwrap();
    let mut tx = tables.pool.begin().await.unwrap();
    drop(charge(&client).operation("invoice").stage(&mut tx).await.unwrap());
    tx.commit().await.unwrap();
    tables.database.sql("update onceward_journal set time_ms = 0");
    assert_eq!(pending(&client).await[0].first_sent, None);
    for _ in 0..2 {
        unknown(resume_one(&client).await);
        assert_eq!(api.seen().len(), 1);
    }
}

#[tokio::test]
async fn an_open_transaction_blocks_only_its_own_name() {
    let (api, tables) = (Api::start([created()]).await, Tables::new().await);
    let client = api.client_on(tables.open().await);
    let mut tx = tables.pool.begin().await.unwrap();
    let _staged = charge(&client).operation("held").stage(&mut tx).await.unwrap();
    let (held, free) = tokio::join!(pay(&client, "held"), pay(&client, "free"));
    assert_matches!((held, free), (Err(Error::Journal(JournalError::Locked(_))), Ok(_)));
    api.saw_one_operation(1);
}

#[tokio::test]
async fn a_database_that_takes_no_writes_sends_nothing() {
    let (api, tables) = (Api::start([created()]).await, Tables::new().await);
    let client = api.client_on(tables.open().await);
    tables.database.sql(
        "create function full_disk() returns trigger language plpgsql as 'begin raise disk_full; end';
         create trigger full_disk before insert on onceward_journal execute function full_disk()",
    );
    assert_matches!(charge(&client).send().await, Err(Error::Journal(JournalError::Full(_))));
    tables
        .database
        .sql(&format!("alter database {} set default_transaction_read_only = on", tables.database.name()));
    assert_matches!(charge(&client).send().await, Err(Error::Journal(JournalError::Unwritable(_))));
    assert!(api.seen().is_empty());
}

#[tokio::test]
async fn an_entry_survives_a_crash_of_a_database_that_does_not_sync_by_default() {
    let lazy = Postgres::builder().setting("synchronous_commit", "off").setting("wal_writer_delay", "10s");
    let (mut server, api) = (lazy.start(), Api::start([created().held(), created()]).await);
    let pool = PgPool::connect(&server.url()).await.unwrap();
    let client = api.client_on(PostgresJournal::new(pool).await.unwrap());
    let answered = tokio::spawn(charge(&client).send());
    api.has_seen(1).await;
    server.crash();
    api.release();
    assert_eq!(answered.await.unwrap().unwrap().text(), RECEIPT);
    assert_matches!(charge(&client).send().await, Err(Error::Journal(JournalError::Unavailable(_))));
    server.restart();
    resume_one(&client).await.unwrap();
    api.saw_one_operation(2);
}

#[tokio::test]
async fn migrations_run_at_once_or_by_hand() {
    let tables = Tables::new().await;
    futures_util::future::join_all((0..8).map(|_| tables.open())).await;

    let by_hand = Tables::new().await;
    let open = || PostgresJournal::without_migrations(by_hand.pool.clone());
    assert!(outcome(&Err(open().await.unwrap_err().into())).contains("run the migrations"));
    by_hand.database.sql(&PostgresJournal::MIGRATIONS.concat());
    open().await.unwrap();
}

#[tokio::test]
async fn every_write_has_the_server_end_its_transaction_if_the_caller_freezes() {
    let (api, tables) = (Api::start([created()]).await, Tables::new().await);
    let client = api.client_on(tables.open().await);
    tables.database.sql(
        "create table limits (idle text default current_setting('idle_in_transaction_session_timeout'));
         create function note() returns trigger language plpgsql as
             'begin insert into limits default values; return null; end';
         create trigger note after insert or update on onceward_journal execute function note()",
    );
    pay(&client, "invoice").await.unwrap();
    assert_eq!(tables.database.sql("select distinct idle from limits"), "5s");
}
