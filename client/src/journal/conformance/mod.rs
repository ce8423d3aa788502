//! The rules that every [`Journal`] keeps, as tests that you can run on your own.
//!
//! ```
//! use onceward_client::{MemoryJournal, journal::conformance};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let journal = MemoryJournal::new();
//! conformance::run(journal.clone(), journal).await.unwrap();
//! # }
//! ```
//!
//! Each rule works under an owner of its own, and leaves its entries behind. Use a multi-threaded runtime, so
//! that the races are real. The suite cannot crash your database: test durability apart from it.

mod listing;
mod subject;
mod swaps;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use listing::*;
use subject::Subject;
use swaps::*;

use super::Journal;

/// Only a journal that hangs takes this long over one rule.
const PATIENCE: Duration = Duration::from_secs(180);

/// The rules that a journal broke.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub struct Report {
    /// Each rule's name, with what was seen.
    pub broken: Vec<(&'static str, String)>,
}

/// Checks every rule. `one` and `other` must hold the same entries, and be opened as two processes would.
pub async fn run(one: impl Journal, other: impl Journal) -> Result<(), Report> {
    let handles: [Arc<dyn Journal>; 2] = [Arc::new(one), Arc::new(other)];
    let mut broken = Vec::new();
    macro_rules! check {
        ($($rule:ident,)*) => {$(
            let subject = Subject::new(handles.clone());
            let result = tokio::time::timeout(PATIENCE, $rule(&subject)).await;
            let result = result.unwrap_or_else(|_| Err("the journal did not answer".into()));
            broken.extend(result.err().map(|seen| (stringify!($rule), seen.to_string())));
        )*};
    }
    check! {
        entries_are_read_as_written,
        owners_and_ids_are_exact_bytes,
        only_the_expected_revision_is_swapped,
        one_of_racing_swaps_wins,
        concurrent_swaps_get_their_own_answers,
        a_dropped_swap_is_whole_or_absent,
        pages_follow_the_order_of_bytes,
        only_old_unfinished_entries_are_counted,
        only_old_closed_entries_are_pruned,
    }
    if broken.is_empty() { Ok(()) } else { Err(Report { broken }) }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the journal broke these rules:")?;
        self.broken.iter().try_for_each(|(rule, seen)| write!(f, "\n  {rule}: {seen}"))
    }
}

/// The same as `Display`, since `unwrap` shows this.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
