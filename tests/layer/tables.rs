//! PostgreSQL tables of version 1, which every later release has to migrate and carry on from.
//!
//! The fixture holds a record in each state, named after it: plain for one account, and sealed for another.
//! Never change a fixture: a new format gets a new one.

use axum::Router;
use onceward_harness::{Database, Postgres};
use onceward_server::{
    Call as Outgoing, CallOutcome, Keyring, Note, Operation, PostgresStore, StepError, StepState,
};
use sqlx::PgPool;
use tower::ServiceExt;

use crate::rig::*;

/// Makes the records recent, and lets the lease of the running ones lapse.
const MAKE_RECENT: &str = "update onceward_records set started = now(), due = case \
     when due = 'infinity' then due when state = 0 then now() else now() + interval '1 hour' end";

async fn loaded() -> (Database, Site) {
    let database = Postgres::shared().database();
    database.sql(PostgresStore::MIGRATIONS[0]);
    database.sql(&[include_str!("fixtures/records-1.sql"), MAKE_RECENT].concat());
    let site = Site::pooled(PgPool::connect_lazy(&database.url()).unwrap()).await;
    (database, site)
}

fn open(site: &Site, account: &str) -> Node {
    site.node_with(|builder| {
        let builder = builder.namespace("default").without_reaper();
        if account == "sealed" { builder.seal(Keyring::new(7, [42; 32])) } else { builder }
    })
}

fn request(account: &str, state: State) -> Call {
    post(state.as_str()).account(account).json(r#"{"amount":5}"#)
}

/// Answers with the output of the first step, and the key that the second was sent under.
async fn resume(op: Operation) -> Result<String, StepError> {
    let checked = op.foreign("checked").at_most_once(async |_| CallOutcome::Done("again".to_owned())).await?;
    let charge = async |call: Outgoing| CallOutcome::Done(call.key().to_owned());
    let key = op.foreign("charged").deduplicated_for(100 * 365 * 24 * HOUR, charge).await?;
    Ok(format!("{checked} {key}"))
}

async fn send(node: &Node, call: Call) -> Answer {
    let layer = node.idempotency.layer_with(Policy::resumable()).unwrap();
    let routes = Router::new().route("/charges", axum::routing::post(resume)).layer(layer);
    Answer::read(routes.oneshot(call.0).await.unwrap()).await
}

#[tokio::test]
async fn version_1_is_carried_on_from_every_state() {
    let (_database, site) = loaded().await;
    for account in ["plain", "sealed"] {
        let node = open(&site, account);
        for state in State::ALL {
            let record = node.idempotency.lookup(account, state.as_str()).await.unwrap().unwrap();
            assert_eq!((record.state, &*record.scope), (state, account));
            let steps: Vec<_> = record.steps.iter().map(|step| step.state).collect();
            let answer = send(&node, request(account, state)).await;
            match state {
                State::Running | State::Pending => {
                    assert_eq!(steps, [StepState::Done, StepState::Unknown]);
                    let key = record.steps[1].derived_key.as_ref().unwrap();
                    answer.is("200 final").says(&format!("first {key}"));
                }
                State::Parked => {
                    assert_eq!(steps, [StepState::Done, StepState::Unknown]);
                    assert!(matches!(record.notes[..], [Note::Parked { cause: ParkCause::CallLost, .. }]));
                    assert_eq!(answer.header("idempotency-problem"), Some("outcome-unknown"));
                }
                State::Unknown => _ = answer.is("500 unknown replayed").says("broken"),
                State::NotDone => assert!(answer.is("200 final").body.starts_with(b"again ")),
                State::Finished => {
                    assert_eq!(steps, [StepState::Done, StepState::Done]);
                    answer.is("201 final replayed").says("paid");
                    send(&node, request(account, state).body("{}")).await.is("422 key-reused");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_newer_record_or_seal_is_refused_with_the_cause() {
    let (database, site) = loaded().await;
    // A seal's format stands behind its tag and its length.
    database.sql("update onceward_records set head = set_byte(head, case get_byte(head, 0) when 1 then 0 else 6 end, 2)");
    for account in ["plain", "sealed"] {
        let node = open(&site, account);
        send(&node, request(account, State::Pending)).await.is("503 store-unavailable");
        let detail = node.alert(AlertKind::RecordUnreadable).await.detail;
        assert!(detail.contains("format 2") && detail.contains("upgrade onceward"), "{detail}");
    }
}
