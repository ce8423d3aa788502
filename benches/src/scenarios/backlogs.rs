//! Working off a backlog: journal entries, abandoned operations, and messages.
//!
//! Each is timed at two sizes, so that work that grows faster than the backlog shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::routing::post;
use futures_util::{StreamExt, TryStreamExt, stream};
use onceward_client::Error;
use onceward_harness::Postgres;
use onceward_server::{
    CallOutcome, Idempotency, Message, Operation, Policy, Scope, State, StepError, Verdict,
};
use tokio::sync::Semaphore;
use tower::ServiceExt;

use crate::apps::onceward::builder;
use crate::callers::{Journal, payment};
use crate::payment::PAYMENT;
use crate::plan::Plan;
use crate::report::{Goal, Section, figure};
use crate::server::Server;
use crate::setup::{Setup, Store};
use crate::storage::Storage;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let [large, small] = [100_000, 10_000].map(|count| plan.size(count));
    section.table(&format!(
        "Items/s | Of {} | Of {} | Ratio | Goal",
        figure(large as f64),
        figure(small as f64)
    ));
    let mut row =
        |work: String, rates| section.row(format!("{work} | {}", Goal::AtLeast(0.5).compare(rates)));
    for journal in Journal::ALL {
        let rates = [resume(journal, &cluster, large).await?, resume(journal, &cluster, small).await?];
        row(format!("{}: `resume`", journal.name()), rates);
    }
    for store in Store::KINDS {
        let name = store.name();
        let rates = [complete(store, &cluster, large).await?, complete(store, &cluster, small).await?];
        row(format!("{name} store: the completer"), rates);
        let rates = [consume(store, &cluster, large).await?, consume(store, &cluster, small).await?];
        row(format!("{name} store: new messages"), rates.map(|it| it[0]));
        row(format!("{name} store: redelivered messages"), rates.map(|it| it[1]));
    }
    Ok(section)
}

fn rate(count: usize, since: Instant) -> f64 {
    count as f64 / since.elapsed().as_secs_f64()
}

/// Does `work` for each number below `count`, so many at once, and gives the rate.
async fn each(count: usize, at_once: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    stream::iter(0..count).map(|number| work(number)).buffer_unordered(at_once).try_collect::<()>().await?;
    Ok(rate(count, start))
}

async fn open(store: Store, cluster: &Postgres) -> Result<(Storage<'_>, Idempotency)> {
    let storage = Storage::new(store, cluster);
    let idempotency = builder(store, &storage.url(), None, Scope::global()).await?.build()?;
    Ok((storage, idempotency))
}

async fn resume(journal: Journal, cluster: &Postgres, count: usize) -> Result<f64> {
    let server = Server::start(&Setup::BARE, cluster).await?;
    let (builder, _place) = journal.client(&server.process.url(""), cluster).await?;
    let (client, path) = (builder.attempts(1).build()?, format!("/failing/{count}"));
    let leave_in_doubt = async |_| {
        let result = payment(&client, &path, PAYMENT.into()).send().await;
        ensure!(matches!(result, Err(Error::Unknown(_))), "a failed payment gave {result:?}");
        Ok(())
    };
    each(count, 256, leave_in_doubt).await?;

    let (start, mut entries) = (Instant::now(), client.resume(64));
    while let Some(resumed) = entries.next().await {
        resumed?.result?.error_for_status()?;
    }
    let rate = rate(count, start);
    ensure!(server.count().await? == 2 * count, "not every entry was resumed once");
    ensure!(client.pending().next().await.is_none(), "an entry is still pending");
    Ok(rate)
}

async fn complete(store: Store, cluster: &Postgres, count: usize) -> Result<f64> {
    let (provider_is_up, charges) = (Arc::new(AtomicBool::new(false)), Arc::new(Semaphore::new(0)));
    let (is_up, charged) = (provider_is_up.clone(), charges.clone());
    let handler = move |op: Operation| async move {
        let outcome = if is_up.load(Relaxed) { CallOutcome::Done(()) } else { CallOutcome::Lost };
        op.foreign("charged").deduplicated(async |_| outcome).await.inspect(|()| charged.add_permits(1))
    };
    let (_storage, idempotency) = open(store, cluster).await?;
    let layer = idempotency.layer_with(Policy::resumable())?;
    let router = Router::new().route("/pay", post(handler)).layer(layer).with_state(());
    let abandon = async |number: usize| {
        let request = Request::post("/pay").header("idempotency-key", number).body(Body::from(PAYMENT))?;
        let status = router.clone().oneshot(request).await?.status();
        ensure!(status == 503, "a request whose call was lost was answered {status}");
        Ok(())
    };
    each(count, 256, abandon).await?;

    provider_is_up.store(true, Relaxed);
    let idle = Duration::from_millis(1);
    // Otherwise the youngest records would wait for the completer's second look.
    tokio::time::sleep(100 * idle).await;
    let start = Instant::now();
    idempotency.completer(router, async |_| Some(())).idle(idle).spawn()?;
    let all_charged = tokio::time::timeout(Duration::from_secs(300), charges.acquire_many(count.try_into()?));
    all_charged.await.context("the completer did not finish")??.forget();
    idempotency.drain().await;
    let rate = rate(count, start);
    ensure!(charges.available_permits() == 0, "an operation was finished twice");
    for state in [State::Running, State::Pending, State::Parked] {
        let left = idempotency.list(state, None).await?;
        ensure!(left.records.is_empty() && left.errors.is_empty(), "the completer left {left:?}");
    }
    Ok(rate)
}

/// The rates of first and of second deliveries.
async fn consume(store: Store, cluster: &Postgres, count: usize) -> Result<[f64; 2]> {
    let (_storage, idempotency) = open(store, cluster).await?;
    let consumer = idempotency.consumer();
    let deliver = async |number: usize, again: bool| {
        let message = Message::new("payments", format!("evt_{number:022}")).json(PAYMENT.as_bytes());
        let verdict = consumer.handle(message, async move |_| Ok::<_, StepError>(number)).await;
        let is_right = matches!(verdict, Verdict::Acknowledge { output, replayed, .. } if (output, replayed) == (Some(number), again));
        ensure!(is_right, "a message got {verdict:?}");
        Ok(())
    };
    let first = each(count, 64, async |number| deliver(number, false).await).await?;
    Ok([first, each(count, 64, async |number| deliver(number, true).await).await?])
}
