//! One of the servers: the layer on PostgreSQL, a completer, and an alert hook that writes to a file.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::Method;
use axum::middleware::map_request;
use onceward_examples::identity::{self, Account};
use onceward_server::store::Store;
use onceward_server::{Idempotency, Policy, PostgresStore};
use sqlx::postgres::PgPoolOptions;
use tokio::signal::unix::{SignalKind, signal};
use tower::BoxError;

use super::handlers::{self, Gateway};
use super::sabotage::Unfenced;
use super::{ATTEMPT, Part, intent_in};
use crate::Safeguard;
use crate::counter::{Counter, FINISH};
use crate::evidence::{Alert, Arrival, Log};

pub(super) async fn run(part: &Part, port: u16, database: &str, provider: String) -> Result<(), BoxError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (alerts, arrivals) = (Log::open(&part.folder, part.number)?, Log::open(&part.folder, part.number)?);
    let without = part.settings.without;
    let store: Arc<dyn Store> = match open(database).await? {
        store if without == Some(Safeguard::Fence) => Arc::new(Unfenced(store)),
        store => Arc::new(store),
    };
    // Reminders wait for the end of the run, so that the checker can tell them from the first alerts.
    let is_finishing = Counter::gate(&part.folder)?.get() == FINISH;
    // The times are short, so that a pause of a second or two outlasts them.
    let idempotency = Idempotency::builder(store, identity::scope())
        .lease(Duration::from_secs(1))
        .store_timeout(Duration::from_secs(2))
        .reaper_interval(Duration::from_millis(500))
        .reminder_interval(Duration::from_secs(if is_finishing { 1 } else { 86_400 }))
        .on_alert(move |it| {
            alerts.write(Alert { kind: it.kind.as_str().into(), key: it.key, detail: it.detail })
        })
        .build()?;
    let layer = idempotency.layer_with(Policy::resumable())?;
    let layer = layer.route(Method::POST, "/plain/{intent}", Policy::plain())?;
    let protected =
        handlers::routes(Gateway::new(provider, without != Some(Safeguard::DerivedKey))?).layer(layer);
    let completer = idempotency.completer(protected.clone(), async |account| Some(Account(account)));
    completer.every(Duration::from_millis(250)).idle(Duration::from_millis(250)).spawn()?;

    let arrivals = Arc::new(arrivals);
    let admit = move |request: Request| {
        let attempt = request.headers().get(ATTEMPT).and_then(|it| it.to_str().ok()?.parse().ok());
        let attempt = attempt.expect("callers number their attempts");
        arrivals.write(Arrival { intent: intent_in(request.uri().path()), attempt });
        identity::authenticate(request)
    };
    tokio::select! {
        failed = onceward_examples::server::serve(port, protected.layer(map_request(admit))) => failed?,
        _ = terminate.recv() => idempotency.drain().await,
    }
    Ok(())
}

/// The database may be down, or the link to it broken, just as a server starts.
async fn open(database: &str) -> Result<PostgresStore, BoxError> {
    let pool = PgPoolOptions::new().max_connections(8).test_before_acquire(false).connect_lazy(database)?;
    loop {
        match PostgresStore::new(pool.clone()).await {
            Ok(store) => return Ok(store),
            Err(error) => eprintln!("could not open the store: {error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
