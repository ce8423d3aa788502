use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tower::retry::budget::TpsBudget;

use crate::BuildError;

/// Stands for "no limit", and can be added to an instant without overflow.
pub(crate) const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);

pub(super) type Waits = Box<dyn Iterator<Item = Duration> + Send>;
type Schedule = Box<dyn Fn() -> Waits + Send + Sync>;

/// The retry settings as the user gave them.
pub(crate) struct Settings {
    pub(crate) attempts: u32,
    pub(crate) attempt_timeout: Duration,
    pub(crate) deadline: Duration,
    pub(crate) backoff: (Duration, Duration),
    pub(crate) schedule: Option<Schedule>,
    pub(crate) budget: (u32, f32),
    pub(crate) horizon: Option<Duration>,
}

/// The retry settings once checked.
pub(crate) struct Policy {
    pub(crate) attempts: u32,
    pub(crate) attempt_timeout: Duration,
    pub(crate) deadline: Duration,
    pub(crate) schedule: Schedule,
    pub(crate) budget: TpsBudget,
    /// Zero if the API does not deduplicate.
    pub(crate) horizon: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            attempts: 8,
            attempt_timeout: Duration::from_secs(30),
            deadline: Duration::from_secs(60),
            backoff: (Duration::from_millis(100), Duration::from_secs(10)),
            schedule: None,
            budget: (10, 0.2),
            horizon: None,
        }
    }
}

impl Settings {
    pub(crate) fn check(self, window: Option<Duration>) -> Result<Policy, BuildError> {
        let ((first, max), (per_second, ratio)) = (self.backoff, self.budget);
        let rules = [
            ("attempts", self.attempts > 0, "must be at least 1"),
            ("attempt_timeout", !self.attempt_timeout.is_zero(), "must be above zero"),
            ("deadline", !self.deadline.is_zero(), "must be above zero"),
            ("backoff", !first.is_zero() && first <= max, "`first` must be above zero and at most `max`"),
            ("retry_budget", per_second <= 1_000_000, "`per_second` must be at most 1,000,000"),
            (
                "retry_budget",
                ratio == 0.0 || (0.001..=1000.0).contains(&ratio),
                "`ratio` must be 0, or 0.001 to 1,000",
            ),
            ("retry_horizon", self.horizon != Some(Duration::ZERO), "must be above zero"),
        ];
        if let Some((setting, _, reason)) = rules.into_iter().find(|(_, holds, _)| !holds) {
            return Err(BuildError::setting(setting, reason));
        }
        let horizon = match (self.horizon, window) {
            (None, window) => window.unwrap_or_default().min(Duration::from_hours(24)) * 23 / 24,
            (Some(horizon), Some(window)) if horizon < window => horizon.min(LONGEST),
            (Some(horizon), window) => {
                let window = window.unwrap_or_default();
                let reason =
                    format!("{horizon:?} is not shorter than the {window:?} for which the API keeps a key");
                return Err(BuildError::setting("retry_horizon", reason));
            }
        };
        Ok(Policy {
            attempts: self.attempts,
            attempt_timeout: self.attempt_timeout.min(LONGEST),
            deadline: self.deadline.min(LONGEST),
            schedule: self.schedule.unwrap_or_else(|| full_jitter(first.min(LONGEST), max.min(LONGEST))),
            budget: budget(per_second, ratio),
            horizon,
        })
    }
}

/// tower charges a whole number of calls for a retry, and left to itself would round 0.6 up to 1.
fn budget(per_second: u32, ratio: f32) -> TpsBudget {
    let ratio = if ratio < 1.0 { (ratio.recip().ceil() + 0.5).recip() } else { ratio };
    TpsBudget::new(Duration::from_secs(10), per_second, ratio)
}

/// backon's own jitter only adds to each wait, which leaves callers bunched together.
fn full_jitter(first: Duration, max: Duration) -> Schedule {
    let ceilings = ExponentialBuilder::new().with_min_delay(first).with_max_delay(max).without_max_times();
    Box::new(move || Box::new(ceilings.build().map(|ceiling| ceiling.mul_f64(fastrand::f64()))))
}
