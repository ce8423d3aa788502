//! Atomic steps above read committed: the user's statements keep their isolation, and ours add no conflict.

use std::sync::Arc;
use std::time::Duration;

use onceward_harness::until;
use onceward_server::{PgOperation, State};
use sqlx::PgConnection;
use tokio::sync::Barrier;

use crate::support::{Gate, HOUR, Node, Notes, note, send, start};

async fn under(isolation: &str) -> Notes {
    Notes::with_defaults(&[("default_transaction_isolation", isolation)]).await
}

async fn isolation(tx: &mut PgConnection) -> sqlx::Result<String> {
    sqlx::query_scalar("select current_setting('transaction_isolation')").fetch_one(tx).await
}

#[tokio::test]
async fn a_transaction_that_outlasts_the_lease_keeps_its_key_and_commits() {
    let lease = Duration::from_secs(1);
    let check = async |level: &'static str| {
        let (notes, gate) = (under(level).await, Gate::default());
        let (node, held) =
            (Node::with(notes.store.clone(), |it| it.lease(lease).without_reaper()), gate.clone());
        let routes = node.route(async move |mut op: PgOperation| {
            op.set_time_limit(HOUR);
            let slow = async |tx: &mut PgConnection| {
                let seen = isolation(tx).await;
                held.pass().await;
                seen
            };
            op.atomic("slow", slow).await
        });
        let attempt = start(&routes, "k");
        gate.reached().await;
        let since = node.record("k").await.read_at;
        until("a lease that has outlived the first", async || {
            let record = node.record("k").await;
            record.read_at > since + lease && record.due > Some(record.read_at)
        })
        .await;
        gate.open();
        assert_eq!(attempt.await.unwrap().body, level);
    };
    tokio::join!(check("read committed"), check("repeatable read"), check("serializable"));
}

#[tokio::test]
async fn renewals_go_on_after_a_transaction_and_the_lease_is_short_again() {
    let (notes, gate, lease) = (under("serializable").await, Gate::default(), Duration::from_millis(400));
    let (node, held) = (Node::with(notes.store.clone(), |it| it.lease(lease).without_reaper()), gate.clone());
    let routes = node.route(async move |mut op: PgOperation| {
        op.set_time_limit(HOUR);
        let noted = op.atomic("noted", async |tx| note(tx, "ride").await).await;
        held.pass().await;
        noted
    });
    let attempt = start(&routes, "k");
    gate.reached().await;
    let first = node.record("k").await;
    assert!(first.due <= Some(first.read_at + lease));
    until("a renewal", async || node.record("k").await.due > first.due).await;
    gate.open();
    assert_eq!(attempt.await.unwrap().gist(), "200 final");
}

#[tokio::test]
#[ignore = "takes 10 s"]
async fn a_step_that_chooses_its_own_isolation_is_spared_renewals() {
    let (notes, lease) = (Notes::new().await, Duration::from_secs(24));
    let routes =
        Node::with(notes.store.clone(), |it| it.lease(lease)).route(async move |mut op: PgOperation| {
            op.set_time_limit(lease / 2);
            let strict = async |tx: &mut PgConnection| {
                sqlx::query("set transaction isolation level serializable").execute(&mut *tx).await?;
                let seen = isolation(tx).await;
                // A renewal is due after a quarter of the lease, and is sent within another tenth.
                tokio::time::sleep(lease.mul_f64(0.37)).await;
                seen
            };
            op.finish(strict).await
        });
    assert_eq!(send(&routes, "k").await.body, "serializable");
}

/// Runs `sql` in this many serializable transactions, which all overlap. Gives how many of them committed.
async fn overlap(notes: &Notes, node: &Node, requests: usize, sql: &'static str) -> usize {
    let all = Arc::new(Barrier::new(requests));
    let routes = node.route(async move |mut op: PgOperation| {
        op.set_time_limit(HOUR);
        let work = async |tx: &mut PgConnection| {
            sqlx::raw_sql(sql).execute(tx).await?;
            all.wait().await;
            Ok::<_, sqlx::Error>(())
        };
        op.finish(work).await
    });
    // Holds every commit until each transaction has made its last write, or failed at it.
    let lock = notes.hold_commits().await;
    let attempts: Vec<_> = (0..requests).map(|key| start(&routes, &key.to_string())).collect();
    until("every transaction to reach its commit", async || {
        let ended = attempts.iter().filter(|attempt| attempt.is_finished()).count();
        notes.held_commits() + ended == requests
    })
    .await;
    lock.rollback().await.unwrap();
    let replies = futures_util::future::try_join_all(attempts).await.unwrap();
    replies.iter().filter(|reply| reply.status == 200).count()
}

#[tokio::test]
async fn unrelated_serializable_transactions_do_not_conflict_over_their_records() {
    let notes = under("serializable").await;
    let node = Node::on(notes.store.clone());
    assert_eq!(overlap(&notes, &node, 8, "insert into notes values ('ride')").await, 8);
}

#[tokio::test]
async fn a_real_conflict_still_fails_one_side_and_leaves_it_pending() {
    let notes = under("serializable").await;
    let node = Node::on(notes.store.clone());
    let last_seat = "insert into notes select 'seat' where not exists (select from notes)";
    assert_eq!(overlap(&notes, &node, 2, last_seat).await, 1);
    assert_eq!(notes.all().await, ["seat"]);
    let loser = if node.record("0").await.state == State::Pending { "0" } else { "1" };
    assert_eq!(send(&node.route(async || "sold out"), loser).await.gist(), "200 final");
    assert_eq!(node.last_alerts().await, []);
}
