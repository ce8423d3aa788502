//! A node inside the test's own process, and ways to look at what it did.

mod calls;

use std::ops::Deref;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::handler::Handler;
use axum::middleware::map_request;
use axum::routing::post;
pub(crate) use calls::{Calls, Gate};
use http::Request;
use onceward_examples::identity;
use onceward_harness::{Database, Postgres, until, until_some};
use onceward_server::store::Store;
use onceward_server::{Builder, Idempotency, MemoryStore, Policy, PostgresStore, State};
pub(crate) use onceward_tests::answer::Answer;
use onceward_tests::watched::Watched;
use sqlx::PgPool;
use tower::ServiceExt;

pub(crate) const ACCOUNT: &str = "alice";
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Node(Watched);

impl Node {
    pub(crate) fn in_memory() -> Self {
        Self::on(MemoryStore::new())
    }

    pub(crate) fn on(store: impl Store) -> Self {
        Self::with(store, |builder| builder)
    }

    pub(crate) fn with(store: impl Store, configure: impl FnOnce(Builder) -> Builder) -> Self {
        Self(Watched::new(Idempotency::builder(store, identity::scope()), ACCOUNT, configure))
    }

    /// A resumable `POST /`, without authentication.
    pub(crate) fn route<H: Handler<T, ()>, T: 'static>(&self, handler: H) -> Router {
        self.route_with(Policy::resumable(), handler)
    }

    pub(crate) fn route_with<H: Handler<T, ()>, T: 'static>(&self, policy: Policy, handler: H) -> Router {
        Router::new().route("/", post(handler)).route_layer(self.idempotency.layer_with(policy).unwrap())
    }

    /// Waits until the record's lease has run out on the store's clock.
    pub(crate) async fn lapsed(&self, key: &str) {
        until("the lease to lapse", async || {
            let record = self.record(key).await;
            record.state != State::Running || record.due <= Some(record.read_at)
        })
        .await;
    }
}

impl Deref for Node {
    type Target = Watched;

    fn deref(&self) -> &Watched {
        &self.0
    }
}

pub(crate) fn request(path: &str, key: &str) -> http::request::Builder {
    Request::post(path).header("authorization", format!("Bearer {ACCOUNT}")).header("idempotency-key", key)
}

/// Sends a request through authentication and then `routes`.
pub(crate) async fn call(routes: &Router, request: http::request::Builder, body: &str) -> Answer {
    let app = routes.clone().layer(map_request(identity::authenticate));
    Answer::read(app.oneshot(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap()).await
}

pub(crate) async fn send(routes: &Router, key: &str) -> Answer {
    call(routes, request("/", key), "").await
}

/// Sends until the key is no longer in progress.
pub(crate) async fn retry(routes: &Router, key: &str) -> Answer {
    until_some("an answer", async || Some(send(routes, key).await).filter(|reply| reply.status != 409)).await
}

/// Sends in a task of its own, so that the test can go on meanwhile.
pub(crate) fn start(routes: &Router, key: &str) -> tokio::task::JoinHandle<Answer> {
    let (routes, key) = (routes.clone(), key.to_owned());
    tokio::spawn(async move { send(&routes, &key).await })
}

/// A database with a store, and a table `notes (text)` for handlers to write to.
pub(crate) struct Notes {
    pub(crate) database: Database,
    pub(crate) pool: PgPool,
    pub(crate) store: PostgresStore,
}

impl Notes {
    pub(crate) async fn new() -> Self {
        Self::with_defaults(&[]).await
    }

    pub(crate) async fn with_defaults(settings: &[(&str, &str)]) -> Self {
        let database = Postgres::shared().database();
        let defaults = settings
            .iter()
            .map(|(name, value)| format!("alter database {} set {name} = '{value}';", database.name()));
        database.sql(&(defaults.collect::<String>() + "create table notes (text text)"));
        let pool = PgPool::connect(&database.url()).await.unwrap();
        Self { store: PostgresStore::new(pool.clone()).await.unwrap(), pool, database }
    }

    /// Until the transaction that this gives ends, every commit that adds a note waits.
    pub(crate) async fn hold_commits(&self) -> sqlx::PgTransaction<'static> {
        self.database.sql(
            "create or replace function hold() returns trigger language plpgsql as
                 'begin perform pg_advisory_xact_lock_shared(1); return null; end';
             drop trigger if exists hold on notes;
             create constraint trigger hold after insert on notes initially deferred
                 for each row execute function hold()",
        );
        let mut lock = self.pool.begin().await.unwrap();
        sqlx::query("select pg_advisory_xact_lock(1)").execute(&mut *lock).await.unwrap();
        lock
    }

    pub(crate) fn held_commits(&self) -> usize {
        let waiting = "select count(*) from pg_stat_activity \
                       where wait_event = 'advisory' and datname = current_database()";
        self.database.sql(waiting).parse().unwrap()
    }

    pub(crate) async fn all(&self) -> Vec<String> {
        sqlx::query_scalar("select text from notes order by text").fetch_all(&self.pool).await.unwrap()
    }
}

pub(crate) async fn note(tx: &mut sqlx::PgConnection, text: &str) -> sqlx::Result<()> {
    sqlx::query("insert into notes values ($1)").bind(text).execute(tx).await.map(drop)
}
