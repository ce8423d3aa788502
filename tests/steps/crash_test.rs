//! The test kit's crash test: it passes handlers that are right, and fails those that are not.

use std::sync::{Arc, Mutex};

use axum::Router;
use onceward_server::CallOutcome::{Done, NotDone};
use onceward_server::test_kit::{Boundary, Crash, CrashFailure, crash_at_each_step};
use onceward_server::{Call, CallOutcome, Message, Operation, PgOperation, Policy, StepError};

use crate::support::{HOUR, Node, Notes, note, send};

/// Effects, as the operation's key and the key that a provider was given.
#[derive(Clone, Default)]
struct World(Arc<Mutex<Vec<(String, String)>>>);

impl World {
    fn add(&self, key: &str, provider_key: &str) -> CallOutcome<()> {
        self.0.lock().unwrap().push((key.into(), provider_key.into()));
        Done(())
    }

    async fn find(&self, call: Call) -> CallOutcome<()> {
        if self.0.lock().unwrap().iter().any(|(_, known)| known == call.key()) { Done(()) } else { NotDone }
    }

    /// The effect comes some time after the call has left.
    async fn always(&self, key: &str, call: Call) -> CallOutcome<()> {
        let (world, key) = (self.clone(), key.to_owned());
        let lands = async move {
            tokio::time::sleep(std::time::Duration::from_millis(3)).await;
            world.add(&key, call.key())
        };
        tokio::spawn(lands).await.unwrap()
    }

    async fn once(&self, key: &str, call: Call) -> CallOutcome<()> {
        match self.find(call.clone()).await {
            NotDone => self.add(key, call.key()),
            done => done,
        }
    }

    fn count(&self, key: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|(known, _)| known == key).count()
    }

    async fn test(&self, routes: &Router) -> Result<Vec<Crash>, CrashFailure> {
        crash_at_each_step(async |key| send(routes, key).await, async |key| self.count(key)).await
    }
}

fn place(crash: &Crash) -> (Option<&str>, Boundary) {
    (crash.step.as_deref(), crash.boundary)
}

#[tokio::test]
async fn a_ride_on_postgresql_comes_through_a_crash_at_every_boundary() {
    let (notes, world) = (Notes::new().await, World::default());
    let provider = world.clone();
    let routes = Node::on(notes.store.clone()).route(async move |mut op: PgOperation| {
        let key = op.key().to_owned();
        op.atomic("ride", async |tx| note(tx, &key).await).await?;
        op.foreign("charge").deduplicated(|call| provider.once(&key, call)).await?;
        op.finish(async |tx| note(tx, &key).await).await
    });
    let effects =
        async |key: &str| (notes.all().await.iter().filter(|it| *it == key).count(), world.count(key));
    let crashes = crash_at_each_step(async |key| send(&routes, key).await, effects).await.unwrap();

    use Boundary::*;
    let expected = [
        ("ride", &[Begin, Transaction, Recorded][..]),
        ("charge", &[Begin, Intent, Call, Recorded]),
        ("finish", &[Begin, Transaction, Recorded]),
    ];
    let expected = expected.into_iter().flat_map(|(step, all)| all.iter().map(move |at| (Some(step), *at)));
    assert_eq!(crashes.iter().map(place).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    assert_eq!(notes.all().await.len(), 2 * (1 + crashes.len()));
}

#[tokio::test]
async fn it_catches_a_write_outside_a_step_and_an_effect_after_finish() {
    let (notes, world) = (Notes::new().await, World::default());
    let (node, pool, mailer) = (Node::on(notes.store.clone()), notes.pool.clone(), world.clone());
    let beside = node.route(async move |op: PgOperation| {
        note(&mut pool.acquire().await.unwrap(), op.key()).await.unwrap();
        op.finish(async |_| Ok::<_, sqlx::Error>(())).await
    });
    let rows = async |key: &str| notes.all().await.iter().filter(|it| *it == key).count();
    assert_eq!(
        crash_at_each_step(async |key| send(&beside, key).await, rows).await.unwrap_err().to_string(),
        r#"after a crash in the step "finish", before it begins: the effects are 2, and without a crash 1"#
    );

    let after = node.route(async move |op: PgOperation| {
        let key = op.key().to_owned();
        let response = op.finish(async |_| Ok::<_, sqlx::Error>(())).await;
        _ = mailer.add(&key, "receipt");
        response
    });
    let failure = world.test(&after).await.unwrap_err();
    assert_eq!(place(&failure.crash.unwrap()), (Some("finish"), Boundary::Recorded));
    assert_eq!(failure.problem, "the effects are 0, and without a crash 1");
}

#[tokio::test(start_paused = true)]
async fn joined_steps_that_are_asked_about_come_through_on_memory() {
    let world = World::default();
    let provider = world.clone();
    let routes = Node::in_memory().route(async move |op: Operation| {
        let (key, provider) = (op.key(), &provider);
        let pay = |name| {
            let step = op.foreign(format!("{name} for {key}"));
            step.queryable(HOUR, |call| provider.always(key, call), |call| provider.find(call))
        };
        let (card, wallet) = tokio::join!(pay("card"), pay("wallet"));
        card.and(wallet)
    });
    let crashes = world.test(&routes).await.unwrap();
    // A call that had been left in flight would land now.
    tokio::time::sleep(HOUR).await;
    assert_eq!((crashes.len(), world.0.lock().unwrap().len()), (4 + 4 + 1, 2 * (1 + 9)));
    assert!(crashes.iter().all(|crash| !crash.parked));
}

#[tokio::test(start_paused = true)]
async fn it_catches_an_effect_after_the_last_step_and_a_provider_that_does_not_deduplicate() {
    let (node, world) = (Node::in_memory(), World::default());
    let (provider, mailer) = (world.clone(), world.clone());
    let trusting = node.route(async move |op: Operation| {
        op.foreign("charge").deduplicated(|call| provider.always(op.key(), call)).await
    });
    assert_eq!(
        place(&world.test(&trusting).await.unwrap_err().crash.unwrap()),
        (Some("charge"), Boundary::Call)
    );

    let mailing = node.route(async move |op: Operation| {
        op.foreign("charge").deduplicated(|call| mailer.once(op.key(), call)).await?;
        _ = mailer.add(op.key(), "receipt");
        Ok::<_, StepError>(())
    });
    assert_eq!(place(&world.test(&mailing).await.unwrap_err().crash.unwrap()), (None, Boundary::Returned));
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_step_whose_name_changes_between_attempts() {
    let routes = Node::in_memory().route(async |op: Operation| {
        op.foreign(format!("charge {}", fastrand::u64(..))).deduplicated(async |_| Done(())).await
    });
    assert!(World::default().test(&routes).await.unwrap_err().problem.contains("did not finish"));
}

#[tokio::test(start_paused = true)]
async fn it_tests_a_consumer_and_reports_where_a_step_parks() {
    let (consumer, world) = (Node::in_memory().idempotency.consumer(), World::default());
    let carrier = world.clone();
    let ship = async move |op: Operation| {
        op.foreign("ship").at_most_once(|call| carrier.always(op.key(), call)).await
    };
    let deliver = async |key: &str| consumer.handle(Message::new("orders", key), ship.clone()).await;
    let crashes = crash_at_each_step(deliver, async |key| world.count(key)).await.unwrap();
    let parked: Vec<_> = crashes.iter().filter(|crash| crash.parked).map(|crash| crash.boundary).collect();
    assert_eq!((crashes.len(), parked), (5, vec![Boundary::Intent, Boundary::Call]));
}

#[tokio::test(start_paused = true)]
async fn it_does_not_pass_a_route_that_it_could_not_crash() {
    let plain = Node::in_memory().route_with(Policy::plain(), async || ());
    assert!(World::default().test(&plain).await.unwrap_err().problem.contains("no attempt began"));
}
