//! Checks the records against what a provider says it did.
//!
//! Keys stop the duplicates that arrive under one key. A caller that makes a new key for its retry, or a person who
//! charges from the provider's dashboard, gets past them, and only the provider's own report shows it.
//!
//! ```
//! use std::time::SystemTime;
//!
//! use onceward_server::reconcile::{Charge, Drift, Money, Payment, Reconciliation};
//! # use onceward_server::{Idempotency, MemoryStore, Scope};
//! # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
//! # let idempotency = Idempotency::new(MemoryStore::new(), Scope::global());
//!
//! let rows = [("ch_1", "order-7", "20.00"), ("ch_2", "order-7", "20.00")];
//! let charges = rows.map(|(id, order, amount)| {
//!     Money::parse(amount, "USD").map(|amount| Charge::new(id, amount, SystemTime::now()).with_intent(order))
//! });
//!
//! let summary = Reconciliation::new(&idempotency, |_record| Ok([Payment::step("charge")]))
//!     .run(futures_util::stream::iter(charges), |finding| println!("{finding}"))
//!     .await?;
//! assert_eq!(summary.drift(Drift::ChargedTwice), 1);
//! # Ok(()) }
//! ```

mod charge;
mod join;
mod judge;
mod money;
mod payment;
mod report;
mod resolve;
mod run;
mod sort;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tower::BoxError;

pub use self::charge::Charge;
pub use self::money::{InvalidMoney, Money};
pub use self::payment::{Payment, Recorded, Standing};
pub use self::report::{Drift, Finding, ReconcileError, Summary};
pub use self::resolve::Proof;
use crate::{Idempotency, Inspection, Resolution};

type Payments = dyn Fn(&Inspection) -> Result<Vec<Payment>, BoxError> + Send + Sync;
type Decide = dyn Fn(Proof<'_>) -> Option<Resolution> + Send + Sync;

/// Compares one provider's report with a service's records. It changes nothing unless it is
/// [told to](Self::resolve_with).
#[derive(Clone)]
#[must_use]
pub struct Reconciliation {
    idempotency: Idempotency,
    payments: Arc<Payments>,
    decide: Option<Arc<Decide>>,
    complete: Option<Range<SystemTime>>,
    margin: Duration,
    retention: Option<Duration>,
}

impl Reconciliation {
    /// `payments` says which of this provider's payments a record makes: usually none or one.
    ///
    /// It sees every record, finished or not. An error counts that record as unread, and the result as incomplete.
    pub fn new<P: IntoIterator<Item = Payment>>(
        idempotency: &Idempotency,
        payments: impl Fn(&Inspection) -> Result<P, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            idempotency: idempotency.clone(),
            payments: Arc::new(move |record| Ok(payments(record)?.into_iter().collect())),
            decide: None,
            complete: None,
            margin: Duration::from_secs(300),
            retention: None,
        }
    }

    /// Declares that the report lists every charge that the provider took in this time.
    ///
    /// Without it, a missing row proves nothing. Leave out the days whose charges may not have settled yet.
    pub fn complete_for(self, period: Range<SystemTime>) -> Self {
        Self { complete: Some(period), ..self }
    }

    /// How far a charge's time may lie outside its call's, through clocks that differ or a request that lingers:
    /// 5 minutes by default.
    pub fn margin(self, margin: Duration) -> Self {
        Self { margin, ..self }
    }

    /// How long the paying routes keep their records. An older charge may have lost its own to the reaper.
    ///
    /// The default is the shortest retention among the payments' records.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Resolves the parked and unknown records whose outcome the report proves, as `decide` says. `None` leaves one.
    ///
    /// A record that has changed since it was read is left alone. [`Resolution::NotDone`] is refused if there is a
    /// charge, or if anything else in the record is in doubt.
    pub fn resolve_with(
        self,
        decide: impl Fn(Proof<'_>) -> Option<Resolution> + Send + Sync + 'static,
    ) -> Self {
        Self { decide: Some(Arc::new(decide)), ..self }
    }
}

impl fmt::Debug for Reconciliation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Reconciliation");
        out.field("complete_for", &self.complete).field("margin", &self.margin).finish_non_exhaustive()
    }
}
