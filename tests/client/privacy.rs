//! Sealing and erasure.

use futures_util::TryStreamExt;
use onceward_client::journal::Journal;
use onceward_client::{Client, ClientBuilder, Error, JournalError, Keyring, Resolution, Response};

use crate::support::*;

const CARD: &str = "4242424242424242";

fn keyring(id: u8) -> Keyring {
    Keyring::new(id.into(), [id; 32])
}

fn echo() -> Reply {
    reply(201, &format!("x-card: {CARD}"), CARD)
}

async fn pay_by_card(client: &Client, name: &str) -> Result<Response, Error> {
    let request = client.post(format!("/cards/{CARD}")).query(&[("card", CARD)]).header("x-card", CARD);
    request.form(&[("card", CARD)]).operation(name).send().await
}

/// Leaves a finished and an unfinished operation, with the card in every part of both.
async fn use_the_card(journal: impl Journal, sealed: bool) -> Client {
    let api = Api::start([echo(), reply(503, "", CARD)]).await;
    let builder = api.builder_on(journal);
    let client = if sealed { builder.seal(keyring(1)) } else { builder }.build().unwrap();
    for name in ["finished", "finished", "unfinished"] {
        let (result, pending) = (pay_by_card(&client, name).await, pending(&client).await);
        tracing::info!(?result, ?pending);
    }
    assert_eq!(pay_by_card(&client, "finished").await.unwrap().text(), CARD);
    client
}

#[tokio::test]
async fn a_card_is_found_in_the_journal_only_without_sealing() {
    for sealed in [false, true] {
        let (file, tables, log) = (File::new(), Tables::new().await, Log::capture());
        let _open =
            [use_the_card(file.open().await, sealed).await, use_the_card(tables.open().await, sealed).await];
        assert_eq!(file.all().len(), 3, "the file, its write-ahead log and the log's index");
        assert_eq!((file.holds(CARD), tables.holds(CARD)), (!sealed, !sealed));
        assert!(log.text().contains("unfinished") && !log.text().contains(CARD));
    }
}

#[tokio::test]
async fn a_sealed_fingerprint_cannot_be_guessed() {
    let (api, plain, sealed) = (Api::start([echo()]).await, File::new(), File::new());
    let clients = [api.builder_on(plain.open().await), api.builder_on(sealed.open().await).seal(keyring(1))];
    let clients = clients.map(|it| it.build().unwrap());
    for client in &clients {
        pay_by_card(client, "invoice").await.unwrap();
    }
    let entry =
        plain.open().await.get(&format!("{} default", api.url()), "name:invoice").await.unwrap().unwrap();
    // After the format, the envelope's kind and the field's length.
    let fingerprint = &entry.data[6..38];
    assert!(plain.holds(fingerprint) && !sealed.holds(fingerprint));
}

on_every_journal! {
    names_and_keys_survive_sealing_and_rotation,
    a_wrong_key_is_an_error_and_never_a_second_payment,
    erasure_leaves_a_marker_and_reports_what_is_unfinished,
}

async fn names_and_keys_survive_sealing_and_rotation<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([echo(), echo(), lost(), echo()]).await;
    let builder = async || api.builder_on(open().await).attempts(1);
    pay_by_card(&builder().await.build().unwrap(), "plain").await.unwrap();
    let old = builder().await.seal(keyring(1)).build().unwrap();
    pay_by_card(&old, "finished").await.unwrap();
    let doubt = unknown(pay_by_card(&old, "unfinished").await);

    let rotated = builder().await.seal(keyring(2).also_open(1, [1; 32]).unwrap()).build().unwrap();
    for name in ["plain", "finished"] {
        assert!(pay_by_card(&rotated, name).await.unwrap().is_from_journal());
        assert_matches!(pay(&rotated, name).await, Err(Error::NameReused(_)));
    }
    assert_eq!(pay_by_card(&rotated, "unfinished").await.unwrap().key(), Some(doubt.key()));
    let new_only = builder().await.seal(keyring(2)).build().unwrap();
    assert!(pay_by_card(&new_only, "unfinished").await.unwrap().is_from_journal());
    assert_eq!(api.seen().len(), 4);
}

async fn a_wrong_key_is_an_error_and_never_a_second_payment<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([echo(), lost()]).await;
    let client = api.builder_on(open().await).attempts(1).seal(keyring(1)).build().unwrap();
    pay_by_card(&client, "finished").await.unwrap();
    unknown(pay_by_card(&client, "unfinished").await);
    let strangers: [(fn(_) -> ClientBuilder, _); 3] = [
        (|it| it, "no keyring"),
        (|it| it.seal(keyring(2)), "key 1, which is not in the keyring"),
        (|it| it.seal(Keyring::new(1, [9; 32])), "the key is wrong"),
    ];
    for (settings, cause) in strangers {
        let client = settings(api.builder_on(open().await)).build().unwrap();
        for name in ["finished", "unfinished"] {
            assert!(outcome(&pay_by_card(&client, name).await).contains(cause));
        }
        assert_matches!(client.resume(1).try_next().await, Err(JournalError::Sealed(_)));
    }
    assert_eq!(api.seen().len(), 2);
}

async fn erasure_leaves_a_marker_and_reports_what_is_unfinished<J: Journal>(open: impl AsyncFn() -> J) {
    let api = Api::start([lost(), echo()]).await;
    let client = api.builder_on(open().await).attempts(1).build().unwrap();
    let neighbour = api.builder_on(open().await).account("neighbour").build().unwrap();
    unknown(pay_by_card(&client, "unfinished").await);
    for (client, name) in [(&client, "a"), (&client, "b"), (&client, "c"), (&neighbour, "a")] {
        pay_by_card(client, name).await.unwrap();
    }
    assert_eq!(client.erase("a").await.unwrap().results, 1);
    assert_eq!(client.erase("unfinished").await.unwrap().unfinished, ["unfinished".into()]);
    let all = client.erase_account().await.unwrap();
    assert_eq!((all.results, all.unfinished), (2, vec!["unfinished".into()]));
    for name in ["a", "b", "c"] {
        assert_matches!(pay_by_card(&client, name).await, Err(Error::Erased(_)));
    }
    assert!(pay_by_card(&neighbour, "a").await.unwrap().is_from_journal());
    assert_eq!((api.seen().len(), pending(&client).await.len()), (5, 1));
}

#[tokio::test]
async fn erased_data_is_in_no_file_or_table() {
    let (file, tables) = (File::new(), Tables::new().await);
    let clients =
        [use_the_card(file.open().await, false).await, use_the_card(tables.open().await, false).await];
    for client in &clients {
        client.resolve("unfinished", Resolution::NotDone).await.unwrap();
        client.erase_account().await.unwrap();
    }
    assert_eq!((file.holds(CARD), tables.holds(CARD)), (false, false));
    assert!(file.holds("name:finished") && tables.holds("name:finished"));
}

#[tokio::test]
async fn a_sealed_result_cannot_be_moved_to_another_name() {
    let (api, file) = (Api::start([echo()]).await, File::new());
    let client = api.builder_on(file.open().await).seal(keyring(1)).build().unwrap();
    pay_by_card(&client, "paid").await.unwrap();
    file.sql("update onceward_journal set id = 'name:unpaid'").await;
    assert_matches!(pay_by_card(&client, "unpaid").await, Err(Error::Journal(JournalError::Sealed(_))));
}
