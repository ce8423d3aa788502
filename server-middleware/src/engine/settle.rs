//! Getting an attempt's last write into the store, whatever the store does meanwhile.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::Instrument;

use super::clock::backoff;
use super::lifecycle::{self, Ending, Parking};
use super::{AlertKind, Attempt, Engine, describe};
use crate::format::{Head, reply};
use crate::store::{Guard, Record, RecordId, State, StoreError, StoreErrorKind, Timestamp, Token, Update};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settled {
    Durable,
    /// The record belongs to someone else now.
    Fenced,
    /// The write is not known to have landed, and is being retried.
    Delayed,
}

impl Attempt {
    /// Ends the attempt. Waits for the store no longer than one store timeout.
    pub(crate) async fn settle(self, ending: &Ending, response: Bytes) -> Settled {
        let unsaved = self.progress.as_ref().map(|progress| progress.take_unsaved()).unwrap_or_default();
        let (update, began) = (self.owner.ending_update(ending, response, unsaved), Instant::now());
        match self.owner.engine.records.update(update.clone()).await {
            Ok(written) => self.announce(ending, written),
            Err(error) => Box::pin(self.settle_late(ending.clone(), update, error, began)).await,
        }
    }

    async fn settle_late(self, ending: Ending, update: Update, error: StoreError, began: Instant) -> Settled {
        let (owner, detail) = (self.owner.clone(), describe(&error));
        let retries = tokio::spawn(self.persist(ending, update, error).in_current_span());
        match timeout_at(began + owner.engine.settings.store_timeout, retries).await {
            Ok(Ok(settled @ (Settled::Durable | Settled::Fenced))) => settled,
            _ => {
                owner.alert(AlertKind::WriteDelayed, &detail);
                Settled::Delayed
            }
        }
    }

    /// Keeps the lease and tries again, for one more run limit. After that the lease lapses, as after a crash.
    async fn persist(self, ending: Ending, mut update: Update, mut error: StoreError) -> Settled {
        let (engine, began) = (&self.owner.engine, Instant::now());
        for tries in 0.. {
            if error.kind() == StoreErrorKind::Full {
                update.response = update.response.as_deref().map(reply::strip);
            }
            sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, tries)).await;
            let written = match engine.records.update(update.clone()).await {
                // An earlier try may have landed.
                Ok(false) => engine
                    .records
                    .read(&self.owner.id)
                    .await
                    .map(|record| record.is_some_and(|record| record.token == self.owner.spent_token())),
                other => other,
            };
            match written {
                Ok(written) => return self.announce(&ending, written),
                Err(_) if began.elapsed() >= engine.settings.run_limit => break,
                Err(latest) => error = latest,
            }
        }
        Settled::Delayed
    }

    fn announce(&self, ending: &Ending, written: bool) -> Settled {
        let alert = |kind, detail: &str| self.owner.alert(kind, detail);
        match ending {
            _ if self.owner.head.terms.observed => {}
            _ if !written && self.owner.head.terms.recovers() => {}
            _ if !written => {
                alert(AlertKind::LateResult, &format!("the handler ended as {}", ending.state().as_str()))
            }
            Ending::Parked(Parking(cause, detail)) => alert(AlertKind::Parked(*cause), detail),
            Ending::Unknown => alert(AlertKind::UnknownOutcome, "the handler answered 408 or 5xx"),
            _ => {}
        }
        if written { Settled::Durable } else { Settled::Fenced }
    }
}

impl Engine {
    /// A claim whose answer was lost ran no handler, and may still commit. Left alone it would lapse and park, so it
    /// is released to `state`, again and again, until the store has denied knowing its token a whole lease later.
    pub(super) fn release_lost(
        self: &Arc<Self>,
        error: &StoreError,
        id: &RecordId,
        token: Token,
        state: State,
        head: &Head,
        before: Option<&Record>,
    ) {
        if error.kind() != StoreErrorKind::Unknown {
            return;
        }
        let Ok(permit) = self.releases.clone().try_acquire_owned() else { return };
        let (started, now) =
            before.map_or((Timestamp::EPOCH, Timestamp::EPOCH), |record| (record.started, record.now));
        let update = Update {
            transition: Some(lifecycle::leave(state, Token(!token.0), &head.terms, started, now)),
            request: (state == State::NotDone).then(Bytes::new),
            ..Update::new(id.clone(), Guard::Token(token))
        };
        let (engine, busy, began) = (self.clone(), self.activity.extend(), Instant::now());
        tokio::spawn(async move {
            let (_held, settings) = ((permit, busy), &engine.settings);
            for tries in 0.. {
                let waited = began.elapsed();
                match engine.records.update(update.clone()).await {
                    Ok(true) => return,
                    Ok(false) if waited >= settings.lease => return,
                    Err(_) if waited >= settings.lease.max(settings.run_limit) => return,
                    _ => sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE.min(settings.lease / 4), tries)).await,
                }
            }
        });
    }
}
