//! How long to wait before the next attempt, and when to stop.

use std::time::{Duration, SystemTime};

use http::HeaderName;
use http::header::{DATE, RETRY_AFTER};
use tokio::time::Instant;
use tower::retry::budget::Budget;

use super::policy::{LONGEST, Waits};
use crate::Response;
use crate::client::Shared;

const DEFAULT_POLL: Duration = Duration::from_millis(500);
const FASTEST_POLL: Duration = Duration::from_millis(50);

pub(super) struct Pacer<'a> {
    client: &'a Shared,
    deadline: Instant,
    /// An attempt that the deadline cuts short turns *not done* into *unknown*, so it gets at least this.
    least_room: Duration,
    least_wait: Duration,
    waits: Option<Waits>,
}

impl<'a> Pacer<'a> {
    pub(super) fn new(client: &'a Shared, deadline: Instant, least_wait: Duration) -> Self {
        client.policy.budget.deposit();
        let least_room = ((deadline - Instant::now()) / 4).min(Duration::from_secs(2));
        Self { client, deadline, least_room, least_wait, waits: None }
    }

    pub(super) fn poll(&self, asked: Option<Duration>) -> Option<Duration> {
        self.fit(spread(asked.unwrap_or(DEFAULT_POLL).max(FASTEST_POLL)), Duration::ZERO)
    }

    /// For an attempt that needs no backoff.
    pub(super) fn soonest(&self) -> Option<Duration> {
        self.fit(Duration::ZERO, Duration::ZERO)
    }

    pub(super) fn retry(
        &mut self,
        attempts: u32,
        asked: Option<Duration>,
        in_doubt: bool,
    ) -> Option<Duration> {
        let policy = &self.client.policy;
        if attempts >= policy.attempts {
            return None;
        }
        let backoff = self.waits.get_or_insert_with(&policy.schedule).next()?;
        let room = if in_doubt { Duration::ZERO } else { self.least_room };
        let wait = self.fit(backoff.max(spread(asked.unwrap_or_default())), room)?;
        if !policy.budget.withdraw() {
            self.client.telemetry.budget_spent();
            return None;
        }
        Some(wait)
    }

    fn fit(&self, wait: Duration, room: Duration) -> Option<Duration> {
        let wait = wait.max(spread(self.least_wait));
        (wait.saturating_add(room) < self.deadline - Instant::now()).then_some(wait)
    }
}

/// Callers that were all told the same time should not all come back at it.
fn spread(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 10.0)
}

/// Reads `Retry-After`. A date is measured from the server's own `Date`, in case our clocks differ.
pub(super) fn retry_after(response: &Response) -> Option<Duration> {
    let text = |name: HeaderName| Some(response.headers.get(name)?.to_str().ok()?.trim());
    let date = |name: HeaderName| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST),
        _ => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()?,
    };
    Some(wait.min(LONGEST))
}
