//! Metrics. Labels are the API's origin and fixed words: never a key, a name, an account or a path.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use metrics::{Counter, Gauge, counter, gauge};
use onceward_storage::series::Series;
use reqwest::Url;
use tokio::task::AbortHandle;

use crate::operation::Book;
use crate::{Error, JournalError, Response};

const COUNT_EVERY: Duration = Duration::from_secs(15);

pub(crate) struct Telemetry {
    pub(crate) api: Arc<str>,
    /// Both exist from the start, because an alert on an increase cannot see a series' first sample.
    budget_exhausted: Counter,
    journal_errors: Counter,
    attempts: ByResult,
    calls: ByResult,
    seconds: Series,
    counting: Option<AbortHandle>,
}

impl Telemetry {
    /// Outside a runtime nothing can count the journal, and its gauge is left out.
    pub(crate) fn start(base: &Url, book: &Book, deadline: Duration) -> Self {
        let api: Arc<str> = base.origin().ascii_serialization().into();
        let share =
            Share { gauge: gauge!("onceward_client_entries_in_doubt", "api" => api.clone()), count: 0 };
        let runtime = tokio::runtime::Handle::try_current().ok();
        let at_zero = |name: &'static str| {
            let counter = counter!(name, "api" => api.clone());
            counter.increment(0);
            counter
        };
        let budget_exhausted = at_zero("onceward_client_budget_exhausted_total");
        let journal_errors = at_zero("onceward_client_journal_errors_total");
        let count = share.keep_counting(book.clone(), deadline, journal_errors.clone());
        let counting = runtime.map(|it| it.spawn(count).abort_handle());
        let attempts = ByResult::new(
            "onceward_client_attempts_total",
            &api,
            &["final", "not_done", "in_progress", "doubt"],
        );
        let results = ["final", "replayed", "from_journal", "not_done", "unknown", "reused", "error"];
        let calls = ByResult::new("onceward_client_calls_total", &api, &results);
        let seconds = Series::new("onceward_client_call_seconds", ("api", &api), None);
        Self { api, budget_exhausted, journal_errors, attempts, calls, seconds, counting }
    }

    pub(crate) fn attempt(&self, result: &'static str) {
        self.attempts.count(result);
    }

    pub(crate) fn budget_spent(&self) {
        self.budget_exhausted.increment(1);
    }

    pub(crate) fn journal_failed(&self, error: &JournalError) {
        tracing::error!(error = error as &dyn std::error::Error, "the journal failed");
        self.journal_errors.increment(1);
    }

    pub(crate) fn call(&self, span: &tracing::Span, result: &Result<Response, Error>, took: Duration) {
        let result = match result {
            Ok(response) if response.is_from_journal() => "from_journal",
            Ok(response) if response.is_replayed() => "replayed",
            Ok(_) => "final",
            Err(Error::NotDone(_)) => "not_done",
            Err(Error::Unknown(failure)) => {
                tracing::warn!(key = %failure.key, cause = %failure.cause, "the outcome is unknown");
                "unknown"
            }
            Err(Error::KeyReused(_) | Error::NameReused(_)) => "reused",
            Err(Error::Journal(error)) => {
                self.journal_failed(error);
                "error"
            }
            Err(_) => "error",
        };
        span.record("result", result);
        self.calls.count(result);
        self.seconds.record(took.as_secs_f64());
    }
}

/// A counter's series, one for each value of its `result` label.
struct ByResult(Vec<(&'static str, Series)>);

impl ByResult {
    fn new(name: &'static str, api: &str, results: &[&'static str]) -> Self {
        Self(
            results
                .iter()
                .map(|&result| (result, Series::new(name, ("api", api), Some(("result", result)))))
                .collect(),
        )
    }

    fn count(&self, result: &str) {
        let series = self.0.iter().find(|(known, _)| *known == result);
        debug_assert!(series.is_some(), "{result} has no series");
        series.inspect(|(_, series)| series.count(1));
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(counting) = &self.counting {
            counting.abort();
        }
    }
}

/// One client's part of the gauge. Clients for several accounts of one API add up.
struct Share {
    gauge: Gauge,
    count: u64,
}

impl Share {
    /// An entry younger than the deadline may only be in flight, so it is not counted.
    async fn keep_counting(mut self, book: Book, deadline: Duration, errors: Counter) {
        loop {
            let before = SystemTime::now().checked_sub(deadline).unwrap_or(SystemTime::UNIX_EPOCH);
            match book.journal.count_unfinished(&book.owner, before).await {
                Ok(count) => self.set(count),
                Err(error) => {
                    tracing::warn!(%error, "could not count the journal's unfinished entries");
                    errors.increment(1);
                }
            }
            tokio::time::sleep(COUNT_EVERY).await;
        }
    }

    fn set(&mut self, count: u64) {
        self.gauge.increment(count as f64 - self.count as f64);
        self.count = count;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
