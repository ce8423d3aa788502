//! Sends one frozen request until it has a final answer, or may not be sent again. Knows no journal.

mod attempt;
mod pacing;
mod policy;

use std::time::{Duration, SystemTime};

pub(crate) use attempt::Transport;
use onceward_protocol::Key;
use pacing::Pacer;
pub(crate) use policy::{LONGEST, Policy, Settings};
use tokio::time::Instant;

use crate::client::Shared;
use crate::request::{Frozen, Volatile};
use crate::{Cause, Response, StandIn, Verdict};

/// How far the clocks of machines that share a journal may differ.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// What is known of an operation's attempts so far.
#[derive(Clone, Copy)]
pub(crate) struct History {
    pub(crate) first_sent: SystemTime,
    /// Whether an attempt has been made, even one that could not connect.
    pub(crate) tried: bool,
    /// Whether an attempt may have reached the API.
    pub(crate) sent: bool,
    /// Whether an attempt may have run. Never cleared: only a final answer ends it, and the call with it.
    pub(crate) in_doubt: bool,
}

impl History {
    pub(crate) fn new(first_sent: SystemTime) -> Self {
        Self { first_sent, tried: false, sent: false, in_doubt: false }
    }
}

/// The end of a call that got no final answer.
pub(crate) struct Stopped {
    pub(crate) in_doubt: bool,
    pub(crate) attempts: u32,
    pub(crate) cause: Cause,
    pub(crate) last_response: Option<Response>,
}

pub(crate) struct Call<'a, T> {
    client: &'a Shared,
    transport: T,
    request: &'a Frozen,
    volatile: &'a Volatile,
    key: Option<&'a Key>,
    history: History,
    started: Instant,
    age_at_start: Duration,
    /// An earlier call dated the entry in our future, so one of the two clocks is wrong.
    age_is_unknown: bool,
    unauthorized: attempt::Unauthorized,
}

impl<'a, T: Transport> Call<'a, T> {
    pub(crate) fn new(
        client: &'a Shared,
        transport: T,
        request: &'a Frozen,
        volatile: &'a Volatile,
        key: Option<&'a Key>,
        history: History,
    ) -> Self {
        let (started, age_at_start) = (Instant::now(), history.first_sent.elapsed().unwrap_or_default());
        let age_is_unknown = history.sent && history.first_sent > SystemTime::now() + CLOCK_SKEW;
        let unauthorized = attempt::Unauthorized::default();
        Self {
            client,
            transport,
            request,
            volatile,
            key,
            history,
            started,
            age_at_start,
            age_is_unknown,
            unauthorized,
        }
    }

    /// Gives the final response, and the number of attempts.
    pub(crate) async fn run(&mut self) -> Result<(Response, u32), Box<Stopped>> {
        let least_wait = if self.key.is_some() { self.client.profile.min_wait } else { Duration::ZERO };
        // Another call may have sent the key a moment ago.
        if self.history.sent && !least_wait.is_zero() && self.check_horizon().is_ok() {
            tokio::time::sleep(least_wait).await;
            (self.started, self.age_at_start) = (Instant::now(), self.age());
        }
        let mut pacer = Pacer::new(self.client, self.deadline(), least_wait);
        let (mut attempts, mut polling, mut last_response) = (0, false, None);
        let cause = loop {
            let answer = match self.attempt().await {
                Ok(answer) => answer,
                Err(barred) => break barred,
            };
            attempts += u32::from(!polling);
            self.history.tried = true;
            let (verdict, cause, asked_wait) = match answer {
                Err(cause) => {
                    let verdict = judge_silence(&cause);
                    self.report(attempts, &verdict, &cause);
                    (verdict, cause, None)
                }
                Ok((verdict, response)) => {
                    self.report(attempts, &verdict, &Cause::Answered(response.status));
                    match verdict {
                        Verdict::Final => return Ok((response, attempts)),
                        Verdict::Refused if !self.history.in_doubt => {
                            return Ok((Response { refused: self.key.is_some(), ..response }, attempts));
                        }
                        Verdict::DoneEarlier { status, resource } => {
                            let stand_in = Some(StandIn { wire_status: response.status, resource });
                            return Ok((Response { status, stand_in, ..response }, attempts));
                        }
                        _ => {}
                    }
                    let found = (verdict, Cause::Answered(response.status), pacing::retry_after(&response));
                    last_response = Some(response);
                    found
                }
            };
            polling = verdict == Verdict::InProgress;
            self.history.in_doubt |= polling || matches!(verdict, Verdict::Doubt { .. });
            let wait = match verdict {
                Verdict::KeyReused => break Cause::KeyReused,
                _ if self.history.sent && self.horizon().is_zero() => None,
                Verdict::InProgress => pacer.poll(asked_wait),
                Verdict::Unauthorized if self.unauthorized.renew(self.client) => pacer.soonest(),
                Verdict::NotDone { retry: true } | Verdict::Doubt { retry: true } => {
                    pacer.retry(attempts, asked_wait, self.history.in_doubt)
                }
                _ => None,
            };
            match wait {
                Some(wait) => tokio::time::sleep(wait).await,
                None => break cause,
            }
        };
        Err(Box::new(Stopped { in_doubt: self.history.in_doubt, attempts, cause, last_response }))
    }

    fn report(&self, attempt: u32, verdict: &Verdict, cause: &Cause) {
        tracing::debug!(attempt, proves = verdict.label(), "{cause}");
        self.client.telemetry.attempt(verdict.label());
    }

    fn deadline(&self) -> Instant {
        self.started + self.volatile.deadline
    }

    /// The stricter of the horizon that the request was first sent under, and today's.
    fn horizon(&self) -> Duration {
        if self.key.is_some() { self.request.horizon.min(self.client.policy.horizon) } else { Duration::MAX }
    }

    /// The wall clock can be set back, and the monotonic one stops while the machine sleeps.
    fn age(&self) -> Duration {
        self.history.first_sent.elapsed().unwrap_or_default().max(self.age_at_start + self.started.elapsed())
    }
}

/// What an attempt without a response proves.
fn judge_silence(cause: &Cause) -> Verdict {
    match cause {
        Cause::Connect(_) | Cause::Credentials(_) => Verdict::NotDone { retry: true },
        Cause::ResponseTooLarge(_) => Verdict::Doubt { retry: false },
        _ => Verdict::Doubt { retry: true },
    }
}
