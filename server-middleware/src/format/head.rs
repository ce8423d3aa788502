//! A record's head: versions, fingerprint, flags, four numbers, and the scope.

use std::time::Duration;

use bytes::Bytes;

use super::codec::{Reader, damaged, put_number};
use crate::fingerprint::RECIPE;
use crate::store::{StoreError, Timestamp};

const VERSION: u8 = 1;

pub(crate) type Fingerprint = [u8; 32];

/// The part of a route's policy that is stored with the claim, so that a deploy cannot change it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Terms {
    /// Running the handler again is safe.
    pub(crate) resumable: bool,
    /// The key was made up for this one request, so no retry will come.
    pub(crate) one_off: bool,
    /// The key names an entity: it lasts for ever, and only *not done* frees it.
    pub(crate) entity: bool,
    /// The whole request is kept, so the completer can send it again.
    pub(crate) completable: bool,
    /// The route only observes, so the record holds back no handler there, and raises no alert.
    pub(crate) observed: bool,
    pub(crate) retention: Duration,
    pub(crate) retry_window: Duration,
}

impl Terms {
    /// For what a broker or a webhook's sender delivers again. Both times outlast their default redeliveries.
    pub(crate) const REDELIVERED: Self = Self {
        resumable: true,
        one_off: false,
        observed: false,
        entity: false,
        completable: false,
        retention: Duration::from_hours(30 * 24),
        retry_window: Duration::from_hours(7 * 24),
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) terms: Terms,
    /// The record's data is gone, and only the fact of it remains.
    pub(crate) erased: bool,
    /// How often the completer has taken it.
    pub(crate) completions: u32,
    /// Until then a lost call may still land, and the key counts as in progress.
    pub(crate) not_before: Timestamp,
}

impl Head {
    pub(crate) fn new(fingerprint: Fingerprint, terms: Terms) -> Self {
        Self { fingerprint, terms, erased: false, completions: 0, not_before: Timestamp::EPOCH }
    }

    pub(crate) fn encode(&self, scope: &str) -> Bytes {
        let terms = &self.terms;
        let flags =
            [terms.resumable, terms.one_off, terms.entity, terms.completable, self.erased, terms.observed];
        // Exact for a new record with the usual durations, which spares `Bytes` an allocation.
        let mut out = Vec::with_capacity(45 + scope.len());
        out.extend([VERSION, RECIPE]);
        out.extend(self.fingerprint);
        out.push(flags.into_iter().rev().fold(0, |flags, flag| flags << 1 | u8::from(flag)));
        put_number(&mut out, terms.retention.as_millis() as u64);
        put_number(&mut out, terms.retry_window.as_millis() as u64);
        put_number(&mut out, self.completions.into());
        put_number(&mut out, self.not_before.0.unsigned_abs());
        out.extend(scope.as_bytes());
        out.into()
    }

    /// Gives the head and the scope.
    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, &str), StoreError> {
        let mut reader = Reader(bytes);
        match reader.array()? {
            [VERSION, RECIPE] => {}
            [version, recipe] => {
                return Err(StoreError::unreadable(format!(
                    "it has format {version} and fingerprint recipe {recipe}, and this release knows \
                     {VERSION} and {RECIPE}: upgrade onceward"
                )));
            }
        }
        let (fingerprint, [flags]) = (reader.array()?, reader.array()?);
        let [resumable, one_off, entity, completable, erased, observed] =
            std::array::from_fn(|bit| flags >> bit & 1 == 1);
        let retention = Duration::from_millis(reader.number()?);
        let retry_window = Duration::from_millis(reader.number()?);
        let terms = Terms { resumable, one_off, entity, completable, observed, retention, retry_window };
        let head = Self {
            fingerprint,
            terms,
            erased,
            completions: reader.number()?,
            not_before: Timestamp(reader.number()?),
        };
        Ok((head, str::from_utf8(reader.0).map_err(damaged)?))
    }
}
