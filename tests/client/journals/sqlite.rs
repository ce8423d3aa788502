//! A file that is locked, damaged or in the wrong place.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures_util::StreamExt;
use onceward_client::{Cause, Client, Error, JournalError, SqliteJournal};
use sqlx::Executor;

use crate::support::*;

#[tokio::test]
async fn the_files_and_new_folders_are_private() {
    let (api, file) = (Api::start([created()]).await, File::new());
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    fs::write(file.path(), "").unwrap();
    let client = Client::open(api.url(), file.path()).await.unwrap();
    pay(&client, "invoice").await.unwrap();
    assert_eq!(Vec::from_iter(file.all().iter().map(|it| mode(it))), [0o600; 3]);

    let nested = file.path().with_file_name("state/a b?mode=memory#%41.db");
    SqliteJournal::open(&nested).await.unwrap();
    assert_eq!((mode(nested.parent().unwrap()), mode(&nested)), (0o700, 0o600));
    assert!(nested.metadata().unwrap().len() > 0);
}

#[tokio::test]
async fn a_locked_journal_sends_nothing_and_hides_no_answer() {
    let (api, file) = (Api::start([created().held(), created()]).await, File::new());
    let [early, late] = [api.client_on(file.open().await), api.client_on(file.open().await)];
    let answered = tokio::spawn(charge(&early).operation("answered").send());
    api.has_seen(1).await;
    let mut holder = file.connect().await;
    holder.execute("begin exclusive").await.unwrap();
    api.release();
    assert_matches!(pay(&late, "late").await, Err(Error::Journal(JournalError::Locked(_))));
    assert_eq!(answered.await.unwrap().unwrap().text(), RECEIPT);
    holder.execute("rollback").await.unwrap();
    resume_one(&late).await.unwrap();
    api.saw_one_operation(2);
}

#[tokio::test]
async fn not_done_is_not_claimed_while_the_entry_could_still_be_resumed() {
    let (api, file) = (Api::start([status(401), status(403)]).await, File::new());
    let client = api.client_on(file.open().await);
    file.sql("create trigger stuck before delete on onceward_journal begin select raise(abort, 'no'); end")
        .await;
    for _ in 0..2 {
        assert_matches!(unknown(charge(&client).send().await).cause(), Cause::Journal(_));
    }
}

#[test]
fn a_journal_that_outlives_its_runtime_fails_instead_of_hanging() {
    let (file, runtime) = (File::new(), || tokio::runtime::Runtime::new().unwrap());
    let journal = runtime().block_on(file.open());
    runtime().block_on(async {
        let api = Api::start([created()]).await;
        let client = api.client_on(journal);
        for result in [pay(&client, "invoice").await, charge(&client).send().await] {
            assert!(outcome(&result).contains("the runtime that opened it has ended"));
        }
        assert!(api.seen().is_empty());
    });
}

#[tokio::test]
async fn one_bad_write_fails_alone() {
    let (api, file) = (Api::start([created()]).await, File::new());
    let client = api.client_on(file.open().await);
    let refuse = "when new.key = '7' begin select raise(abort, 'no'); end";
    file.sql(&format!("create trigger bad before insert on onceward_journal {refuse}")).await;
    let results = futures_util::future::join_all((0..16).map(|key| charge(&client).key(key).send())).await;
    assert_eq!(Vec::from_iter((0..16).filter(|&key| results[key].is_err())), [7]);
    assert_eq!(api.seen().len(), 15);
}

#[tokio::test]
async fn what_is_not_a_journal_is_refused_and_left_alone() {
    let (file, text) = (File::new(), "invoice,amount\n42,2000\n".repeat(50));
    fs::write(file.path(), &text).unwrap();
    assert_matches!(SqliteJournal::open(file.path()).await, Err(JournalError::Corrupt(_)));
    assert_eq!(fs::read_to_string(file.path()).unwrap(), text);
    for path in [file.path().join("under a file"), file.path().parent().unwrap().into()] {
        assert_matches!(SqliteJournal::open(path).await, Err(JournalError::Unwritable(_)));
    }
}

#[tokio::test]
async fn damaged_pages_are_an_error_and_never_a_free_name() {
    let (api, file) = (Api::start([created()]).await, File::new());
    let client = api.client_on(file.open().await);
    pay(&client, "invoice").await.unwrap();
    file.sql("pragma wal_checkpoint(truncate)").await;
    let whole = fs::read(file.path()).unwrap();
    let overwritten = [&whole[..8192], &vec![0xAA; whole.len() - 8192]].concat();
    for damaged in [&overwritten[..], &whole[..8192]] {
        let file = File::new();
        fs::write(file.path(), damaged).unwrap();
        let paid = async { pay(&api.client_on(SqliteJournal::open(file.path()).await?), "invoice").await };
        assert_matches!(paid.await, Err(Error::Journal(JournalError::Corrupt(_))));
    }
    api.saw_one_operation(1);
}

#[tokio::test]
async fn a_damaged_entry_is_never_sent_and_hides_no_other() {
    let (api, file) = (Api::start([lost(), lost(), lost(), lost(), created()]).await, File::new());
    let client = api.builder_on(file.open().await).attempts(1).build().unwrap();
    for name in ["amount", "cut", "key", "whole"] {
        unknown(pay(&client, name).await);
    }
    for (name, damage) in [
        ("amount", "data = unhex(replace(hex(data), hex(':2000'), hex(':9000')))"),
        ("cut", "data = substr(data, 1, 20)"),
        ("key", "key = 'X' || substr(key, 2)"),
    ] {
        file.sql(&format!("update onceward_journal set {damage} where id = 'name:{name}'")).await;
        assert_matches!(pay(&client, name).await, Err(Error::Journal(JournalError::Corrupt(_))));
    }
    let readable: Vec<_> = client.resume(1).map(|next| next.is_ok()).collect().await;
    assert_eq!((readable, api.seen().len()), (vec![false, false, false, true], 5));
}

#[tokio::test]
async fn a_request_is_written_with_a_full_sync_and_without_temporary_files() {
    let (api, file) = (Api::start([created()]).await, File::new());
    let client = api.client_on(file.open().await);
    // These belong to a connection, and only a trigger runs on the journal's own.
    let settings = "select synchronous, temp_store from pragma_synchronous, pragma_temp_store";
    let refuse = format!("when ({settings}) <> (2, 2) begin select raise(abort, 'wrong settings'); end");
    file.sql(&format!("create trigger checked before insert on onceward_journal {refuse}")).await;
    client.post("/charges").operation("invoice").body(vec![b'7'; 4 << 20]).send().await.unwrap();
}
