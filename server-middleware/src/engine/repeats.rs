//! Quiets the alerts whose cause lasts, and is met again by every request or every pass of the reaper.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const PERIOD: Duration = Duration::from_hours(1);
/// A wrong sealing key makes every record a subject of its own.
const SUBJECTS: usize = 1000;

/// When the period began, and hashes of the subjects that were announced in it.
#[derive(Default)]
pub(super) struct Repeats(Mutex<Option<(Instant, HashSet<u64>)>>);

impl Repeats {
    /// Whether to announce the subject now.
    pub(super) fn is_news(&self, subject: impl Hash) -> bool {
        let mut period = self.0.lock();
        period.take_if(|(began, _)| began.elapsed() >= PERIOD);
        let (_, announced) = period.get_or_insert_with(|| (Instant::now(), HashSet::new()));
        announced.len() < SUBJECTS && announced.insert(announced.hasher().hash_one(subject))
    }
}
