//! Waits and budgets, on a paused clock. A middleware stands in for the network, since a paused clock would
//! jump ahead while a socket is waited for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use http::Extensions;
use onceward_client::{Client, ClientBuilder, MemoryJournal, OperationId, Profile};
use reqwest_middleware::{ClientWithMiddleware, Middleware, Next};
use tokio::time::Instant;

const URL: &str = "http://127.0.0.1:1/";

type Headers = &'static [(&'static str, &'static str)];

/// Answers 503 for ever, and notes when each caller's attempts came.
#[derive(Clone, Default)]
struct DeadServer {
    headers: Headers,
    latency: Duration,
    attempts: Arc<Mutex<HashMap<String, Vec<Instant>>>>,
}

#[async_trait::async_trait]
impl Middleware for DeadServer {
    async fn handle(
        &self,
        request: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        self.attempts.lock().unwrap().entry(request.url().path().into()).or_default().push(Instant::now());
        tokio::time::sleep(self.latency).await;
        let response = http::Response::builder().status(503);
        let response = self.headers.iter().fold(response, |it, &(name, value)| it.header(name, value));
        Ok(response.body("").unwrap().into())
    }
}

impl DeadServer {
    fn saying(headers: Headers) -> Self {
        Self { headers, ..Self::default() }
    }

    fn client(&self, settings: impl FnOnce(ClientBuilder) -> ClientBuilder) -> ClientWithMiddleware {
        let client = settings(Client::builder(URL, MemoryJournal::new())).build().unwrap();
        client.with_middleware().with(self.clone()).build()
    }

    /// Gives each caller's waits, in milliseconds.
    async fn waits(&self, client: &ClientWithMiddleware, callers: usize) -> Vec<Vec<u128>> {
        let call = |caller| tokio::spawn(client.post(format!("{URL}{caller}")).send());
        assert!(join_all((0..callers).map(call)).await.into_iter().all(|result| result.unwrap().is_err()));
        let attempts = std::mem::take(&mut *self.attempts.lock().unwrap());
        let between = |times: Vec<Instant>| times.windows(2).map(|it| (it[1] - it[0]).as_millis()).collect();
        attempts.into_values().map(between).collect()
    }

    async fn waits_of_one(&self, settings: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Vec<u128> {
        self.waits(&self.client(settings), 1).await.remove(0)
    }
}

#[tokio::test(start_paused = true)]
async fn waits_are_spread_over_the_whole_jitter_range() {
    fastrand::seed(onceward_harness::seed());
    let server = DeadServer::default();
    let waits = server.waits(&server.client(|it| it.attempts(10).retry_budget(10_000, 0.0)), 1000).await;
    for (retry, ceiling) in [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000].into_iter().enumerate() {
        let mut tenths = [0; 10];
        for caller in &waits {
            // The timer rounds up to a millisecond.
            assert!(caller[retry] <= ceiling + 1, "retry {retry} waited {} ms", caller[retry]);
            tenths[(caller[retry].saturating_sub(1) * 10 / ceiling).min(9) as usize] += 1;
        }
        assert!(tenths.iter().all(|callers| (40..170).contains(callers)), "retry {retry}: {tenths:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_callers_stay_within_the_budget() {
    let server = DeadServer::default();
    let client = server.client(|defaults| defaults);
    let started = Instant::now();
    let retries: usize = server.waits(&client, 1000).await.iter().map(Vec::len).sum();
    // A fifth of the calls, and 10 a second for 10 s. Without a budget there would be 7,000.
    assert!(started.elapsed() < Duration::from_secs(10) && retries == 300, "{retries} retries");

    tokio::time::sleep(Duration::from_secs(12)).await;
    assert_eq!(server.waits(&client, 1).await[0].len(), 7, "the budget refills");

    for (ratio, allowed) in [(0.0, 0), (0.1, 10), (0.6, 50), (1.0, 100), (2.0, 200)] {
        let waits = server.waits(&server.client(|it| it.retry_budget(0, ratio)), 100).await;
        assert_eq!(waits.iter().map(Vec::len).sum::<usize>(), allowed, "ratio {ratio}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_in_both_forms() {
    const DATE: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
    let forms: [(Headers, _); 5] = [
        (&[("retry-after", "5")], 5000..=5501),
        (&[("retry-after", " 1.5 ")], 1500..=1651),
        (&[DATE, ("retry-after", "Sun, 06 Nov 1994 08:49:44 GMT")], 7000..=7701),
        (&[DATE, ("retry-after", "Sun, 06 Nov 1994 08:00:00 GMT")], 0..=101),
        (&[("retry-after", "-3")], 0..=101),
    ];
    for (headers, expected) in forms {
        let waits = DeadServer::saying(headers).waits_of_one(|it| it.attempts(2)).await;
        assert!(expected.contains(&waits[0]), "{headers:?}: {waits:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_pass_the_deadline_is_not_begun() {
    let started = Instant::now();
    for headers in [&[("retry-after", "61")] as Headers, &[("retry-after", "99999999999999999999999")]] {
        assert!(DeadServer::saying(headers).waits_of_one(|defaults| defaults).await.is_empty());
    }
    assert!(started.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn in_progress_is_polled_until_the_deadline() {
    let server = DeadServer::saying(&[("idempotency-problem", "in-progress"), ("retry-after", "1")]);
    let waits = server.waits_of_one(|defaults| defaults).await;
    assert!((58_000..=60_000).contains(&waits.iter().sum::<u128>()), "{waits:?}");
    assert!(waits.iter().all(|wait| (1000..=1101).contains(wait)), "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn silence_meets_the_attempt_timeout_and_then_the_deadline() {
    let (server, started) =
        (DeadServer { latency: Duration::from_hours(1), ..Default::default() }, Instant::now());
    let waits = server.waits_of_one(|defaults| defaults).await;
    assert!(matches!(waits[..], [30_000..=30_102]), "{waits:?}");
    assert_eq!(started.elapsed().as_secs(), 60);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_is_followed_to_its_end() {
    let schedule = || [7, 300, 20].map(Duration::from_millis);
    assert_eq!(DeadServer::default().waits_of_one(|it| it.schedule(schedule)).await, [7, 300, 20]);
}

#[tokio::test(start_paused = true)]
async fn the_horizon_ends_a_call_that_is_still_retrying() {
    let server = DeadServer::saying(&[("retry-after", "4")]);
    assert_eq!(server.waits_of_one(|it| it.retry_horizon(Duration::from_secs(10))).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn open_banking_gets_a_second_between_sends_even_across_calls() {
    let server = DeadServer::default();
    let client = server.client(|it| it.profile(Profile::open_banking()).attempts(3));
    for _ in 0..2 {
        client.post(URL).with_extension(OperationId::from("invoice")).send().await.unwrap_err();
    }
    let waits = server.waits(&client, 0).await.remove(0);
    assert!(waits.len() == 5 && waits.iter().all(|&wait| wait >= 1000), "{waits:?}");
}
