//! Records of format 1, which every later release has to find and read. If a test here fails, the change needs a
//! new format, and these bytes stay.

use bytes::Bytes;
use onceward_server::store::{Claim, Due, Guard, HistoryChange, RecordId, Token, Transition, Update};
use onceward_server::{Note, StepState};

use crate::rig::*;

/// The key `k` of `acct`, in the namespace `default`.
const ID: &[u8] = b"\x37\xa8\xee\xc1\xeb\x8d\x53\x5d\x7c\x32\x87\x29\x5e\x0e\x77\xb8\x86\xb3\xa7\xcbk";
/// Format and recipe, the fingerprint of `payload`, the flags of a resumable route, 72 h, 23 h, 0, 0, the scope.
const HEAD: &[u8] = b"\x01\x01\
    \xfe\xab\x22\x0b\xa5\x79\x2e\xa1\xe2\x41\xad\x7b\x46\xf4\xc1\xd4\
    \x0e\x53\x43\x8c\x09\x24\x6f\x98\x8f\x50\xf6\xed\x06\x24\xf8\xd4\
    \x09\x80\xa8\xcc\x7b\x80\xdb\xbd\x27\x00\x00acct";
const REQUEST: &[u8] = b"\x0dPOST /charges\x0c/charges?a=1\x01\x0fidempotency-key\x01k\x02\x00payload";
const RESPONSE: &[u8] = b"\x00\xc9\x01\x02\x01\x04link\x04</a>\x00paid\x01\x05x-sum\x013\x00\x00\x00\x00\x0a";
const HISTORY: &str = r#"{"intent":{"step":"charged","call":1,"key":"derived","at":1,"deadline":2}}
{"done":{"step":"charged","output":{"id":"ch_1"},"at":3}}
{"intent":{"step":"mailed","call":2,"key":"derived","at":4,"deadline":5}}
{"not_done":{"step":"mailed","call":2}}
{"intent":{"step":"booked","call":3,"key":"derived","at":6,"deadline":7}}
{"parked":{"cause":"call-lost","detail":"booked","at":8}}
{"cleared":{"step":"booked"}}
{"resolved":{"verdict":"not-done","by":"on-call","reason":"not in the ledger","at":9}}
{"intent":{"step":"tipped","call":4,"key":"derived","at":10,"deadline":11}}
"#;

fn request() -> Call {
    post("k").to("/charges?a=1").json("payload")
}

fn open(site: &Site) -> (Node, App) {
    let node = site.node_with(|it| it.namespace("default"));
    let app = node.app(Policy::resumable().fingerprint_with(|_, body| body.to_vec()));
    (node, app)
}

async fn finished_with(head: &[u8]) -> Site {
    let (site, id, token) = (Site::memory(), RecordId::from_bytes(ID), Token(1));
    let claim =
        Claim { id: id.clone(), token, lease: HOUR, head: head.to_vec().into(), request: REQUEST.into() };
    site.store.claim(claim).await.unwrap();
    let update = Update {
        transition: Some(Transition {
            state: State::Finished,
            token,
            due: Due::In(HOUR),
            wake: None,
            restart: false,
        }),
        history: Some(HistoryChange::Append(HISTORY.into())),
        response: Some(RESPONSE.into()),
        ..Update::new(id, Guard::Token(token))
    };
    assert!(site.store.update(update).await.unwrap());
    site
}

#[tokio::test]
async fn format_1_is_what_is_written() {
    let site = Site::memory();
    let stored = async || site.store.read(&RecordId::from_bytes(ID)).await.unwrap().unwrap();
    let held = open(&site).1.hold(request()).await;
    let running = stored().await;
    assert_eq!([running.head, running.request], [HEAD, REQUEST].map(Bytes::from));

    let (writer, body) = feed();
    writer.data("paid");
    writer.trailers([(HeaderName::from_static("x-sum"), 3.into())].into_iter().collect());
    held.answer((status(201), [("content-type", "application/json"), ("link", "</a>")], body)).await;
    let finished = stored().await;
    assert_eq!([finished.request, finished.response], [b"", RESPONSE].map(Bytes::from));
}

#[tokio::test]
async fn format_1_is_read() {
    let (node, app) = open(&finished_with(HEAD).await);
    let replay = app.send(request()).await.is("201 final replayed").says("paid");
    assert_eq!(
        [replay.header("content-type"), replay.header("link")],
        [Some("application/json"), Some("</a>")]
    );
    assert_eq!(replay.trailers.unwrap()["x-sum"], "3");

    let record = node.find("k").await.unwrap();
    assert_eq!(
        (&*record.scope, record.resumable, record.request.as_deref()),
        ("acct", true, Some("POST /charges"))
    );
    let steps: Vec<_> =
        record.steps.iter().map(|step| (&*step.name, step.state, step.output.as_deref())).collect();
    let expected = [
        ("charged", StepState::Done, Some(r#"{"id":"ch_1"}"#)),
        ("mailed", StepState::NotDone, None),
        ("booked", StepState::NotDone, None),
        ("tipped", StepState::Unknown, None),
    ];
    assert_eq!(steps, expected);
    assert!(matches!(
        record.notes[..],
        [Note::Parked { cause: ParkCause::CallLost, .. }, Note::Resolved { .. }]
    ));
}

#[tokio::test]
async fn a_newer_format_or_recipe_is_refused_with_the_cause() {
    for versions in [[2, 1], [1, 2]] {
        let (node, app) = open(&finished_with(&[&versions, &HEAD[2..]].concat()).await);
        app.send(request()).await.is("503 store-unavailable");
        assert!(node.alert(AlertKind::RecordUnreadable).await.detail.contains("upgrade onceward"));
        assert_eq!(app.runs(), 0);
    }
}
