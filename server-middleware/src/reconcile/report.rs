//! What a reconciliation gives back.

use std::fmt;
use std::io;

use tower::BoxError;

use super::{Charge, Recorded};
use crate::InvalidSetting;

/// A way in which the provider's report and the records disagree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Drift {
    /// One intent was charged more than once: under one key, under several, or under none.
    ChargedTwice,
    /// No record accounts for a charge, or its record says that it was not made.
    ChargedWithNoRecord,
    /// A record says that a charge was made, and a report that would list it does not.
    RecordedWithNoCharge,
    /// A charge has another amount or currency than its record, or stands in the report with two.
    AmountDiffers,
}

impl Drift {
    /// Every kind.
    pub const ALL: [Self; 4] =
        [Self::ChargedTwice, Self::ChargedWithNoRecord, Self::RecordedWithNoCharge, Self::AmountDiffers];

    /// The kind's name in logs and metrics.
    pub fn as_str(self) -> &'static str {
        ["charged-twice", "charged-no-record", "recorded-no-charge", "amount-differs"][self as usize]
    }
}

/// One kind of drift in one intent, with what each side says.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub drift: Drift,
    /// What was being paid for, if either side names it.
    pub intent: Option<String>,
    /// The provider's side, up to 100 charges.
    pub charges: Vec<Charge>,
    /// Our side, up to 100 payments.
    pub records: Vec<Recorded>,
}

/// One line, with the provider's and the callers' text quoted.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.drift.as_str())?;
        self.intent.iter().try_for_each(|intent| write!(f, " {intent:?}"))?;
        self.charges
            .iter()
            .try_for_each(|charge| write!(f, "; charge {:?} of {}", charge.id, charge.amount))?;
        self.records.iter().try_for_each(|Recorded { scope, key, standing, amount, .. }| {
            write!(f, "; record {scope:?} {key:?} says {standing:?}")?;
            amount.iter().try_for_each(|amount| write!(f, " of {amount}"))
        })
    }
}

/// How a reconciliation came out. Its counts are of intents, unless they say otherwise.
#[derive(Debug, Default)]
#[non_exhaustive]
#[must_use = "a reconciliation that found no drift may still be incomplete"]
pub struct Summary {
    /// How many rows the report had.
    pub rows: u64,
    /// Both sides say the same.
    pub agreed: u64,
    /// A call has no result yet, and an attempt is running or may still come.
    pub in_flight: u64,
    /// Nothing can be said: the report does not cover the call, or the record may be reaped or was not read.
    pub unproven: u64,
    /// A record is in doubt and the report proves its outcome, but it was not resolved.
    pub resolvable: u64,
    /// A record in doubt was resolved.
    pub resolved: u64,
    /// The first ten reasons why records went unread, such as a shard that is down.
    pub gaps: Vec<BoxError>,
    pub(super) drift: [u64; Drift::ALL.len()],
}

impl Summary {
    /// How many intents have this drift.
    pub fn drift(&self, kind: Drift) -> u64 {
        self.drift[kind as usize]
    }

    /// Whether every record was read. If not, there may be more drift than was found.
    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Whether every record was read, and no drift was found.
    pub fn is_clean(&self) -> bool {
        self.is_complete() && self.drift.iter().all(|&count| count == 0)
    }
}

/// Why a reconciliation came to no result. It has published nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReconcileError {
    /// A setting cannot work.
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    /// The provider's report broke off, or has a row that cannot be used. Nothing was resolved.
    #[error("cannot use row {row} of the provider's report")]
    Row {
        /// The row's number, from 1.
        row: u64,
        /// What is wrong with it.
        source: BoxError,
    },
    /// Sorting failed.
    #[error("cannot sort in the temporary folder: free some space there, or set TMPDIR")]
    Sort(#[from] io::Error),
}
