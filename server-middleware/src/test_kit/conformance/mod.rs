//! The rules that every [`Store`] keeps, as tests that you can run on your own.
//!
//! ```
//! use onceward_server::store::MemoryStore;
//! use onceward_server::test_kit::conformance;
//!
//! # #[tokio::main] async fn main() {
//! conformance::run(MemoryStore::new()).await.unwrap();
//! # }
//! ```
//!
//! Each rule works in a namespace of its own, so the store may be in use by other tests. Some rules call
//! [`Store::reap`], which deletes expired records of every namespace. Use a multi-threaded runtime, so that the
//! races are real. The suite cannot crash your server: test durability apart from it.

mod claims;
mod finding;
mod model;
mod reaping;
mod subject;
mod updates;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use subject::Violation;

use self::claims::*;
use self::finding::*;
use self::model::random_histories_agree_with_a_model;
use self::reaping::*;
use self::subject::Subject;
use self::updates::*;
use crate::store::Store;

/// Only a store that hangs takes this long over one rule.
const PATIENCE: Duration = Duration::from_secs(180);

/// The rules that a store broke.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub struct Report {
    /// Each rule's name, with what was seen.
    pub broken: Vec<(&'static str, Violation)>,
    /// Give this to [`run_seeded`] to repeat the run.
    pub seed: u64,
}

/// Checks every rule, with a random seed.
pub async fn run(store: impl Store) -> Result<(), Report> {
    run_seeded(store, rand::random()).await
}

/// Checks every rule. The seed fixes the random histories.
pub async fn run_seeded(store: impl Store, seed: u64) -> Result<(), Report> {
    let (store, mut broken) = (Arc::new(store), Vec::new());
    macro_rules! check {
        ($($rule:ident,)*) => {$(
            let subject = Subject::new(store.clone(), seed);
            let checked = Box::pin(async { $rule(&subject).await.and(subject.clean_up().await) });
            let result = tokio::time::timeout(PATIENCE, checked).await;
            let result = result.unwrap_or_else(|_| Err(Violation::new("the store did not answer")));
            broken.extend(result.err().map(|violation| (stringify!($rule), violation)));
        )*};
    }
    check! {
        a_claim_makes_a_running_record,
        a_later_claim_changes_nothing,
        one_of_racing_claims_wins,
        ids_are_compared_as_exact_bytes,
        a_dropped_call_is_whole_or_absent,
        the_token_fences_every_write,
        guards_check_state_and_revision,
        one_of_racing_takeovers_wins,
        racing_appends_are_all_kept,
        fields_keep_any_bytes,
        times_keep_their_whole_range,
        pages_give_every_match_once,
        paging_survives_changes,
        a_malformed_cursor_gives_no_other_records,
        counts_say_how_overdue,
        only_expired_records_are_reaped,
        a_revived_record_is_not_reaped,
        random_histories_agree_with_a_model,
    }
    if broken.is_empty() { Ok(()) } else { Err(Report { broken, seed }) }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store broke these rules (seed {}):", self.seed)?;
        self.broken.iter().try_for_each(|(rule, violation)| write!(f, "\n  {rule}: {violation}"))
    }
}

/// The same as `Display`, since `unwrap` shows this.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
