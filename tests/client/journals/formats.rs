//! Journals of format 1 stay readable, and later formats are refused.
//!
//! Each fixture holds, plain for one account and sealed for another, a finished, an erased and an unfinished
//! operation. Never change a fixture: a new format gets a new one.

use futures_util::TryStreamExt;
use onceward_client::journal::Journal;
use onceward_client::{Client, Error, JournalError, Keyring, PostgresJournal, SqliteJournal};

use crate::support::*;

/// The fixtures' base URL has no port, so the scripted server stands in as its proxy.
fn client(api: &Api, journal: impl Journal, account: &str) -> Client {
    let proxy = reqwest::Proxy::http(api.url()).unwrap();
    let builder = hasty("http://localhost/v1", journal).http(|http| http.proxy(proxy));
    let builder = builder.account(account).bearer_auth("token").attempts(1);
    if account == "sealed" { builder.seal(Keyring::new(7, [42; 32])) } else { builder }.build().unwrap()
}

/// Brings the entries back within the retry horizon.
fn make_recent() -> String {
    format!("update onceward_journal set time_ms = {}", std::time::UNIX_EPOCH.elapsed().unwrap().as_millis())
}

async fn read_fixture(journal: impl Journal + Clone) {
    for account in ["plain", "sealed"] {
        let api = Api::start([created()]).await;
        let client = client(&api, journal.clone(), account);
        let kept = pay(&client, "finished").await.unwrap();
        assert_eq!((kept.status().as_u16(), &*kept.text()), (201, RECEIPT));
        assert_eq!(
            (kept.headers()["x-note"].as_bytes(), kept.key().unwrap().as_str()),
            (&b"kept"[..], "key-1")
        );
        assert_matches!(pay(&client, "erased").await, Err(Error::Erased(_)));
        resume_one(&client).await.unwrap();
        let [sent] = &api.seen()[..] else { panic!("not one request") };
        assert_eq!(
            (&*sent.line, sent.key(), &*sent.body),
            ("POST http://localhost/v1/charges", "key-3", CHARGE)
        );
        assert_eq!(sent.header("content-type"), Some("application/json"));
    }
}

#[tokio::test]
async fn an_sqlite_journal_of_format_1_is_read() {
    let file = File::new();
    std::fs::write(file.path(), include_bytes!("../fixtures/journal-1.sqlite")).unwrap();
    file.sql(&make_recent()).await;
    read_fixture(file.open().await).await;
}

#[tokio::test]
async fn a_postgres_journal_of_format_1_is_read() {
    let tables = Tables::new().await;
    tables.database.sql(&[include_str!("../fixtures/journal-1.postgres.sql"), &make_recent()].concat());
    read_fixture(tables.open().await).await;
}

#[tokio::test]
async fn newer_tables_are_refused() {
    let (file, tables, upgrade) =
        (File::new(), Tables::new().await, "insert into onceward_journal_migrations values (2)");
    let _open = (file.open().await, tables.open().await);
    file.sql(upgrade).await;
    tables.database.sql(upgrade);
    for refused in
        [SqliteJournal::open(file.path()).await.err(), PostgresJournal::new(tables.pool).await.err()]
    {
        assert_matches!(refused, Some(JournalError::NewerFormat { found: 2, known: 1 }));
    }
}

#[tokio::test]
async fn a_newer_entry_is_refused() {
    let (api, file) = (Api::start([lost()]).await, File::new());
    let client = client(&api, file.open().await, "plain");
    unknown(pay(&client, "invoice").await);
    file.sql("update onceward_journal set data = unhex('02' || hex(substr(data, 2)))").await;
    assert!(outcome(&pay(&client, "invoice").await).contains("format 2 and this release knows only 1"));
    assert_matches!(client.resume(1).try_next().await, Err(JournalError::NewerFormat { .. }));
    api.saw_one_operation(1);
}
