//! Spans and metrics.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use onceward_harness::until;

use crate::support::*;

/// Keeps a number for each series. A histogram's is its count of samples.
#[derive(Default)]
struct Series(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

struct Samples(Arc<AtomicU64>);

impl HistogramFn for Samples {
    fn record(&self, _: f64) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let labels: String = key.labels().map(|it| format!(" {}={}", it.key(), it.value())).collect();
        self.0.lock().unwrap().entry(format!("{}{labels}", key.name())).or_default().clone()
    }

    fn read(&self, api: &Api) -> BTreeMap<String, u64> {
        let name = |name: &str| name.replace("onceward_client_", "").replace(&api.url(), "API");
        self.0.lock().unwrap().iter().map(|(key, cell)| (name(key), cell.load(Relaxed))).collect()
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Samples(self.cell(key))))
    }
}

#[tokio::test]
async fn every_call_and_attempt_is_counted_under_bounded_labels() {
    let (series, file) = (Series::default(), File::new());
    let _installed = metrics::set_default_local_recorder(&series);
    let replayed = reply(201, "idempotent-replayed: true", "");
    let busy = reply(409, "idempotency-problem: in-progress|retry-after: 0", "");
    let api = Api::start([created(), busy, replayed, status(401), lost()]).await;
    let client = api.builder_on(file.open().await).retry_budget(0, 0.0).build().unwrap();
    for name in ["final", "final", "replayed", "not done", "unknown"] {
        _ = pay(&client, name).await;
    }
    charge(&client).body("{}").operation("final").send().await.unwrap_err();
    file.sql("update onceward_journal set data = x'01'").await;
    pay(&client, "final").await.unwrap_err();

    let expected = [
        ("attempts_total api=API result=doubt", 1),
        ("attempts_total api=API result=final", 2),
        ("attempts_total api=API result=in_progress", 1),
        ("attempts_total api=API result=not_done", 1),
        ("budget_exhausted_total api=API", 1),
        ("call_seconds api=API", 7),
        ("calls_total api=API result=error", 1),
        ("calls_total api=API result=final", 1),
        ("calls_total api=API result=from_journal", 1),
        ("calls_total api=API result=not_done", 1),
        ("calls_total api=API result=replayed", 1),
        ("calls_total api=API result=reused", 1),
        ("calls_total api=API result=unknown", 1),
        ("entries_in_doubt api=API", 0),
        ("journal_batch_size", 7),
        ("journal_commit_seconds", 7),
        ("journal_errors_total api=API", 1),
    ];
    assert_eq!(series.read(&api), expected.map(|(name, value)| (name.to_owned(), value)).into());
}

#[tokio::test]
async fn a_restarted_client_reports_old_entries_in_doubt() {
    let (series, file, api) = (Series::default(), File::new(), Api::start([lost()]).await);
    let before = api.client_on(file.open().await);
    for name in ["old-1", "old-2", "young"] {
        unknown(pay(&before, name).await);
    }
    drop(before);
    file.sql("update onceward_journal set time_ms = time_ms - 3600000 where id like '%old%'").await;

    let _installed = metrics::set_default_local_recorder(&series);
    let client = api.client_on(file.open().await);
    let gauge = || f64::from_bits(series.read(&api)["entries_in_doubt api=API"]);
    until("the count", async || gauge() == 2.0).await;
    drop(client);
    until("the client's share to go", async || gauge() == 0.0).await;
}

#[tokio::test]
async fn concurrent_requests_share_commits() {
    let (series, file, api) = (Series::default(), File::new(), Api::start([created()]).await);
    let _installed = metrics::set_default_local_recorder(&series);
    let client = api.client_on(file.open().await);
    futures_util::future::try_join_all((0..64).map(|_| charge(&client).send())).await.unwrap();
    let commits = series.read(&api)["journal_commit_seconds"];
    assert!(commits < 70, "{commits} commits for 128 writes");
}

#[tokio::test]
async fn a_call_has_a_span_and_each_attempt_an_event() {
    let (log, api) = (Log::capture(), Api::start([status(503), created()]).await);
    pay(&api.client(), "invoice-42").await.unwrap();
    let (log, key) = (log.text(), api.seen()[0].key().to_owned());
    let events: Vec<_> = log.lines().filter(|line| line.contains("proves=")).collect();
    assert_eq!(events.len(), 2, "{log}");
    for (event, fields) in events.iter().zip(["attempt=1 proves=\"doubt\"", "attempt=2 proves=\"final\""]) {
        assert!(["onceward.call", "invoice-42", &key, fields].iter().all(|it| event.contains(it)), "{event}");
    }
    assert!(!log.contains("amount") && !log.contains("ch_1"));
}

#[tokio::test]
async fn failures_are_counted_from_zero_and_an_unreadable_entry_is_one() {
    let (series, file, api) = (Series::default(), File::new(), Api::start([lost()]).await);
    let _installed = metrics::set_default_local_recorder(&series);
    let client = api.client_on(file.open().await);
    let count = |name: &str| series.read(&api)[&format!("{name}_total api=API")];
    assert_eq!([count("journal_errors"), count("budget_exhausted")], [0, 0]);
    unknown(pay(&client, "invoice").await);
    file.sql("update onceward_journal set data = x'01'").await;
    client.resume(1).next().await.unwrap().unwrap_err();
    assert_eq!(count("journal_errors"), 1);
}
