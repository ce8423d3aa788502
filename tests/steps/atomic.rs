//! Atomic steps and `finish`.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::StatusCode;
use onceward_examples::proxy::Proxy;
use onceward_harness::until;
use onceward_server::CallOutcome::{Done, Lost};
use onceward_server::store::{Namespace, ShardBy, ShardedStore};
use onceward_server::{AlertKind, Mark, PgOperation, Policy, PostgresStore, State, StepError};
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgConnection, PgPool};

use crate::support::{Calls, Gate, Node, Notes, call, note, retry, send, start};

async fn two_notes(mut op: PgOperation) -> Result<Response, StepError> {
    let scope = op.scope().to_owned();
    op.atomic("begun", async |tx| note(tx, &scope).await).await?;
    op.finish(async |tx| note(tx, &scope).await).await
}

#[tokio::test]
async fn each_phase_commits_once_with_its_output() {
    let (notes, calls) = (Notes::new().await, Calls::giving([Lost]));
    let routes = Node::on(notes.store.clone()).route(async move |mut op: PgOperation| {
        let insert = "insert into notes values ('ride ' || random()) returning text";
        let ride: String =
            op.atomic("ride", async |tx| sqlx::query_scalar(insert).fetch_one(tx).await).await?;
        op.foreign("charge").deduplicated(|call| calls.make(call)).await?;
        op.finish(async |tx| note(tx, "paid").await.map(|()| ride)).await
    });
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    let [ride] = notes.all().await.try_into().unwrap();
    for gist in ["200 final", "200 final replayed"] {
        let reply = send(&routes, "k").await;
        assert_eq!((&*reply.gist(), reply.text()), (gist, &*ride));
    }
    assert_eq!(notes.all().await, ["paid", &ride]);
    assert_eq!(notes.database.sql("select length(request) from onceward_records"), "0");
}

#[tokio::test]
async fn a_transaction_that_fails_leaves_no_write_and_no_step() {
    let notes = Notes::new().await;
    let node = Node::on(notes.store.clone());
    let routes = node.route(async |mut op: PgOperation| {
        let fails = op.key().to_owned();
        if fails == "by its time limit" {
            op.set_time_limit(Duration::from_millis(200));
        }
        let work = async |tx: &mut PgConnection| {
            note(tx, "ride").await?;
            match &*fails {
                "by an error" => return Err(sqlx::Error::RowNotFound),
                "by a panic" => std::panic::resume_unwind(Box::new(())),
                "by a hidden error" => _ = sqlx::query("select 1 / 0").execute(tx).await,
                _ => _ = sqlx::query("select pg_sleep(3600)").execute(tx).await?,
            }
            Ok(())
        };
        op.atomic("ride", work).await
    });
    for key in ["by an error", "by a panic", "by a hidden error", "by its time limit"] {
        assert_eq!(send(&routes, key).await.gist(), "503 attempt-failed pending", "{key}");
        let record = node.record(key).await;
        assert_eq!((record.state, record.steps.len()), (State::Pending, 0), "{key}");
    }
    let open = "select count(*) from pg_locks where relation = 'notes'::regclass \
                and database = (select oid from pg_database where datname = current_database())";
    until("the locks to go", async || notes.database.sql(open) == "0").await;
    assert_eq!((notes.all().await, node.last_alerts().await), (vec![], vec![]));
}

#[tokio::test]
async fn the_caller_gets_what_finish_committed_whatever_the_handler_does_next() {
    let routes = Node::on(Notes::new().await.store).route(async |op: PgOperation| {
        let committed = (StatusCode::BAD_GATEWAY, [("x-ride", "7")], "committed");
        _ = op.finish(async |_| Ok::<_, sqlx::Error>(committed)).await;
        (StatusCode::OK, [("set-cookie", "seen=1")], "something else")
    });
    let (first, replay) = (send(&routes, "k").await, send(&routes, "k").await);
    assert_eq!([first.gist(), replay.gist()], ["502 final", "502 final replayed"]);
    assert!(first.headers.contains_key("set-cookie") && !replay.headers.contains_key("set-cookie"));
    for reply in [first, replay] {
        assert_eq!((reply.text(), reply.headers["x-ride"].as_bytes()), ("committed", &b"7"[..]));
    }
}

#[tokio::test]
async fn finish_honours_marks_and_the_size_limit() {
    let notes = Notes::new().await;
    let policy = Policy::resumable().max_response_bytes(10);
    let routes = Node::on(notes.store.clone()).route_with(policy, async |op: PgOperation| {
        let key = op.key().to_owned();
        let response = match &*key {
            "not done" => (StatusCode::CONFLICT, Mark::NotDone, "").into_response(),
            "unknown" => (StatusCode::BAD_GATEWAY, Mark::Unknown, "").into_response(),
            "secret" => (Mark::Secret, "sk_1").into_response(),
            _ => "more than ten bytes".into_response(),
        };
        op.finish(async |tx| note(tx, &key).await.map(|()| response)).await
    });
    for (key, first, body, second) in [
        ("not done", "409 not-done", "", "409 not-done"),
        ("unknown", "502 unknown", "", "500 outcome-unknown unknown"),
        ("secret", "200 final", "sk_1", "500 response-not-stored final"),
        ("large", "200 final", "more than ten bytes", "500 response-not-stored final"),
    ] {
        let reply = send(&routes, key).await;
        assert_eq!([&*reply.gist(), reply.text(), &send(&routes, key).await.gist()], [first, body, second]);
    }
    assert_eq!(notes.all().await, ["large", "secret"]);
    assert_eq!(
        notes.database.sql("select count(*) from onceward_records where position('sk_1' in response) > 0"),
        "0"
    );
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_not_made_again() {
    let notes = Notes::new().await;
    let proxy = Proxy::start(onceward_harness::Postgres::shared().address(), 0).unwrap();
    let pool = PgPool::connect(&notes.database.url_at(proxy.address().port())).await.unwrap();
    let routes = Node::on(PostgresStore::new(pool).await.unwrap()).route(two_notes);
    for committed in 1..=2 {
        let lock = notes.hold_commits().await;
        // The store's own connections were cut too, so the first tries may be refused.
        let mut attempt = start(&routes, "k");
        until("the commit to arrive", async || {
            if attempt.is_finished() {
                attempt = start(&routes, "k");
            }
            notes.held_commits() == 1
        })
        .await;
        proxy.cut();
        lock.rollback().await.unwrap();
        assert_eq!(attempt.await.unwrap().gist(), "503 attempt-failed pending");
        until("the commit to land", async || notes.all().await.len() == committed).await;
    }
    until("the replay", async || send(&routes, "k").await.gist() == "200 final replayed").await;
    assert_eq!(notes.all().await.len(), 2);
}

#[tokio::test]
async fn a_foreign_step_holds_no_connection() {
    let (notes, gate) = (Notes::new().await, Gate::default());
    let pool = PgPoolOptions::new().max_connections(1).connect(&notes.database.url()).await.unwrap();
    let held = gate.clone();
    let routes = Node::on(PostgresStore::new(pool).await.unwrap()).route(async move |mut op: PgOperation| {
        op.atomic("ride", async |tx| note(tx, "ride").await).await?;
        op.foreign("charge").timeout(Duration::MAX).deduplicated(|_| held.pass().map(Done)).await?;
        op.finish(async |tx| note(tx, "paid").await).await
    });
    let first = start(&routes, "first");
    gate.reached().await;
    assert_eq!(retry(&routes, "second").await.gist(), "200 final");
    gate.open();
    assert_eq!(first.await.unwrap().gist(), "200 final");
}

#[tokio::test]
async fn a_commit_is_durable_whatever_the_databases_default() {
    let notes = Notes::with_defaults(&[("synchronous_commit", "off")]).await;
    notes.database.sql(
        "create table commits (setting text);
         create function watch() returns trigger language plpgsql as
             $$begin insert into commits values (current_setting('synchronous_commit')); return null; end$$;
         create constraint trigger watch after insert on notes initially deferred for each row execute function watch()",
    );
    send(&Node::on(notes.store.clone()).route(two_notes), "k").await;
    assert_eq!(notes.database.sql("select setting from commits"), "on\non");
}

#[tokio::test]
async fn an_owner_whose_record_is_gone_commits_nothing() {
    let (notes, gate) = (Notes::new().await, Gate::default());
    let held = gate.clone();
    let routes = Node::on(notes.store.clone()).route(async move |op: PgOperation| {
        held.pass().await;
        op.finish(async |tx| note(tx, "ride").await).await
    });
    let attempt = start(&routes, "k");
    gate.reached().await;
    notes.database.sql("delete from onceward_records");
    gate.open();
    assert_eq!(attempt.await.unwrap().gist(), "409 in-progress");
    assert_eq!(
        notes.database.sql("select (select count(*) from notes), count(*) from onceward_records"),
        "0|0"
    );
}

#[tokio::test]
async fn on_shards_by_scope_a_step_commits_on_its_tenants_shard() {
    let shards = [Notes::new().await, Notes::new().await];
    let store = ShardedStore::new(shards.iter().map(|it| it.pool.clone()), ShardBy::Scope).await.unwrap();
    let routes = Node::on(store.clone()).route(two_notes);
    for tenant in (0..8).map(|number| format!("tenant{number}")) {
        let request = http::Request::post("/").header("authorization", format!("Bearer {tenant}"));
        assert_eq!(call(&routes, request.header("idempotency-key", "k"), "").await.gist(), "200 final");
        let count = sqlx::query_scalar::<_, i64>("select count(*) from notes where text = $1").bind(&tenant);
        assert_eq!(
            count.fetch_one(store.pool_of(&Namespace::new("default"), &tenant).unwrap()).await.unwrap(),
            2
        );
    }
    let counts = [shards[0].all().await.len(), shards[1].all().await.len()];
    assert!(counts[0] + counts[1] == 16 && !counts.contains(&0), "{counts:?}");
}

#[tokio::test]
async fn a_store_without_transactions_refuses_at_extraction() {
    let shard = Notes::new().await;
    let by_key = Node::on(ShardedStore::new([shard.pool.clone()], ShardBy::Key).await.unwrap());
    for node in [by_key, Node::in_memory()] {
        let refusal = send(&node.route(async |_: PgOperation| "the handler ran"), "k").await;
        assert_eq!(refusal.gist(), "500 misconfigured");
        assert!(refusal.text().contains("shards split by scope"));
        assert_eq!(node.record("k").await.state, State::NotDone);
        node.alert(AlertKind::Misconfigured).await;
    }
}

/// A node whose pool has one connection.
async fn on_one_connection(notes: &Notes) -> (PgPool, Node) {
    let pool = PgPoolOptions::new().max_connections(1).connect(&notes.database.url()).await.unwrap();
    (pool.clone(), Node::on(PostgresStore::new(pool).await.unwrap()))
}

#[tokio::test]
async fn a_connection_that_has_turned_read_only_leaves_the_pool() {
    let notes = Notes::new().await;
    let (pool, node) = on_one_connection(&notes).await;
    let routes = node.route(async |mut op: PgOperation| {
        op.atomic("noted", async |tx| note(tx, "ride").await.map_err(|_| "a cause that is hidden")).await
    });
    sqlx::query("set default_transaction_read_only = on").execute(&pool).await.unwrap();
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    assert_eq!(retry(&routes, "k").await.gist(), "200 final");

    let backend = async || sqlx::query_scalar::<_, i32>("select pg_backend_pid()").fetch_one(&pool).await;
    let before = backend().await.unwrap();
    assert_eq!(send(&routes, "another").await.gist(), "200 final");
    assert_eq!(backend().await.unwrap(), before, "a step that succeeds gives its connection back");
}

#[tokio::test]
async fn a_connection_that_has_fallen_silent_does_not_keep_its_place_in_the_pool() {
    let notes = Notes::new().await;
    let ((pool, node), _lock) = (on_one_connection(&notes).await, notes.hold_commits().await);
    let routes = node.route(async |mut op: PgOperation| {
        let hang = "set local statement_timeout = 0; select pg_advisory_xact_lock(1)";
        op.set_time_limit(Duration::from_millis(300));
        op.atomic("hung", async |tx| sqlx::Executor::execute(tx, hang).await.map(drop)).await
    });
    assert_eq!(send(&routes, "k").await.gist(), "503 attempt-failed pending");
    pool.acquire().await.unwrap();
}
