//! One run: read the report, read the records, and rule on each intent.

use std::io;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tower::BoxError;

use super::join::{Entry, Group, Join};
use super::judge::{Blanks, Evidence, Ruling};
use super::{Charge, Drift, Finding, ReconcileError, Reconciliation, Summary};
use crate::engine::describe;
use crate::store::{Selection, Timestamp};
use crate::{Inspection, InvalidSetting};

/// A route's default, which is assumed when no record shows another.
const RETENTION: Duration = Duration::from_secs(72 * 3600);
const BATCH: usize = 1024;
const READS_AT_ONCE: usize = 32;
const GAPS_KEPT: usize = 10;

impl Reconciliation {
    /// Compares `charges`, in any order, with every record of the namespace, and calls `found` for each drift.
    ///
    /// The drift is published as metrics and to the console. Memory is bounded: what does not fit is sorted in the
    /// system's temporary folder, in files that have no name.
    pub async fn run<E: Into<BoxError>>(
        &self,
        charges: impl Stream<Item = Result<Charge, E>>,
        mut found: impl FnMut(Finding),
    ) -> Result<Summary, ReconcileError> {
        self.check()?;
        let mut reading = Reading::default();
        // The report comes first. A call is on record before it leaves, so each charge's record is there by now.
        reading.charges(charges).await?;
        reading.records(self).await?;
        let evidence = reading.evidence(self);
        let (mut summary, join) = (std::mem::take(&mut reading.summary), reading.flushed().await?);

        let mut groups = blocking(|| join.finish()).await?;
        loop {
            let batch;
            (batch, groups) = blocking(move || Ok((groups.batch()?, groups))).await?;
            if batch.is_empty() {
                self.publish(&summary);
                return Ok(summary);
            }
            for group in batch {
                self.act(evidence.judge(&group), &group, &mut summary, &mut found).await;
            }
        }
    }

    fn check(&self) -> Result<(), InvalidSetting> {
        let Some(period) = &self.complete else { return Ok(()) };
        InvalidSetting::unless(period.start <= period.end, "complete_for", "must not end before it starts")?;
        InvalidSetting::unless(
            Timestamp::from(period.end) <= Timestamp::from(SystemTime::now()) + self.margin,
            "complete_for",
            "must not end in the future: end it when the report was made, or earlier",
        )
    }

    async fn act(
        &self,
        ruling: Ruling<'_>,
        group: &Group,
        summary: &mut Summary,
        found: &mut impl FnMut(Finding),
    ) {
        match ruling {
            Ruling::Agreed => summary.agreed += 1,
            Ruling::InFlight => summary.in_flight += 1,
            Ruling::Unproven => summary.unproven += 1,
            Ruling::Drift(kinds) => {
                for drift in kinds {
                    summary.drift[drift as usize] += 1;
                    let records = group.payments.iter().map(|payment| payment.recorded.clone()).collect();
                    found(Finding {
                        drift,
                        intent: group.intent.clone(),
                        charges: group.charges.clone(),
                        records,
                    });
                }
            }
            // Someone has closed it already.
            Ruling::Proven(payment, charge) if payment.version.is_none() => {
                *(if charge.is_some() { &mut summary.agreed } else { &mut summary.unproven }) += 1;
            }
            Ruling::Proven(payment, charge) => {
                let resolved = self.resolve(payment, charge).await.unwrap_or_else(|error| {
                    let (scope, key) = (&payment.recorded.scope, &payment.recorded.key);
                    tracing::warn!(scope, key, error = describe(&error), "a proven record was not resolved");
                    false
                });
                *(if resolved { &mut summary.resolved } else { &mut summary.resolvable }) += 1;
            }
        }
    }

    fn publish(&self, summary: &Summary) {
        let drift = Drift::ALL.into_iter().map(|kind| (kind.as_str(), summary.drift(kind)));
        // A run that missed records must not look like one that found nothing.
        let incomplete = ("incomplete", u64::from(!summary.is_complete()));
        self.idempotency.engine().signals.publish_drift(drift.chain([incomplete]).collect());
    }
}

/// Both sides on their way into the join, and what is learnt about them meanwhile.
#[derive(Default)]
struct Reading {
    join: Option<Join>,
    waiting: Vec<Entry>,
    summary: Summary,
    blanks: Blanks,
    shortest_retention: Option<Duration>,
    /// How far the store's clock, by which records are reaped, was last seen.
    store_time: Option<Timestamp>,
}

impl Reading {
    async fn charges<E: Into<BoxError>>(
        &mut self,
        charges: impl Stream<Item = Result<Charge, E>>,
    ) -> Result<(), ReconcileError> {
        let mut charges = pin!(charges.map(|charge| charge.map_err(Into::into)));
        while let Some(charge) = charges.next().await {
            self.summary.rows += 1;
            let charge = charge.and_then(|charge| Ok(charge.check().map(|()| charge)?));
            let charge = charge.map_err(|source| ReconcileError::Row { row: self.summary.rows, source })?;
            self.blanks.note(&charge);
            self.add(Entry::Theirs(charge)).await?;
        }
        Ok(())
    }

    async fn records(&mut self, settings: &Reconciliation) -> io::Result<()> {
        let (idempotency, engine) = (&settings.idempotency, settings.idempotency.engine());
        let ids = engine.records.ids(Selection::Prefix(Bytes::copy_from_slice(engine.namespace.prefix())));
        let reads = ids.map(|id| async move { idempotency.inspect(id?).await });
        let mut records = reads.buffer_unordered(READS_AT_ONCE).boxed();
        while let Some(record) = records.next().await {
            let entries = match record {
                Ok(Some(record)) if !record.head.erased => self.entries(settings, &record).map_err(|error| {
                    format!("record {:?} {:?}: {}", record.scope, record.key, describe(&*error)).into()
                }),
                Ok(_) => continue,
                Err(error) => Err(error.into()),
            };
            match entries {
                Ok(entries) => {
                    for entry in entries {
                        self.add(entry).await?;
                    }
                }
                Err(gap) if self.summary.gaps.len() < GAPS_KEPT => self.summary.gaps.push(gap),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn entries(&mut self, settings: &Reconciliation, record: &Inspection) -> Result<Vec<Entry>, BoxError> {
        self.store_time = self.store_time.max(Some(record.record.now));
        let (run_limit, terms) = (settings.idempotency.engine().settings.run_limit, &record.head.terms);
        let mut entries = Vec::new();
        for payment in (settings.payments)(record)? {
            entries.extend(payment.read(record, run_limit)?.map(Entry::Ours));
        }
        if !entries.is_empty() {
            self.shortest_retention = self.shortest_retention.into_iter().chain([terms.retention]).min();
        }
        Ok(entries)
    }

    fn evidence(&mut self, settings: &Reconciliation) -> Evidence {
        let now = Timestamp::from(SystemTime::now()).max(self.store_time.unwrap_or(Timestamp::EPOCH));
        Evidence {
            complete: settings.complete.as_ref().map(|period| period.start.into()..period.end.into()),
            margin: settings.margin,
            kept_since: now - settings.retention.or(self.shortest_retention).unwrap_or(RETENTION),
            all_read: self.summary.is_complete(),
            blanks: std::mem::take(&mut self.blanks),
        }
    }

    async fn add(&mut self, entry: Entry) -> io::Result<()> {
        self.waiting.push(entry);
        if self.waiting.len() == BATCH {
            self.join = Some(self.flushed().await?);
        }
        Ok(())
    }

    /// Takes the join out, with every entry in it.
    async fn flushed(&mut self) -> io::Result<Join> {
        let (mut join, entries) =
            (self.join.take().unwrap_or_else(Join::new), std::mem::take(&mut self.waiting));
        blocking(move || entries.iter().try_for_each(|entry| join.add(entry)).map(|()| join)).await
    }
}

/// Keeps sorting and files off the threads that serve requests.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
