//! Closing a record whose outcome the report proves.

use super::payment::Expectation;
use super::{Charge, Reconciliation};
use crate::{Inspection, Resolution, ResolveError, StepState};

/// What a provider's report proves about a parked or unknown record.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Proof<'a> {
    /// The record.
    pub record: &'a Inspection,
    /// Its step that was in doubt, if the payment is a step.
    pub step: Option<&'a str>,
    /// The charge that it made. `None` means that it provably made none.
    pub charge: Option<&'a Charge>,
}

impl Reconciliation {
    /// Says whether the record was resolved.
    pub(super) async fn resolve(
        &self,
        payment: &Expectation,
        charge: Option<&Charge>,
    ) -> Result<bool, ResolveError> {
        let (Some(decide), recorded) = (&self.decide, &payment.recorded) else { return Ok(false) };
        let record = self.idempotency.lookup(&recorded.scope, &recorded.key).await?;
        // The proof is about the record as it was judged. Since then, it may have made another call.
        let record = record.filter(|record| Some(record.version()) == payment.version);
        let (record, step) = (record.ok_or(ResolveError::Changed)?, recorded.step.as_deref());
        let Some(resolution) = decide(Proof { record: &record, step, charge }) else { return Ok(false) };
        if matches!(resolution, Resolution::NotDone)
            && (charge.is_some() || self.has_other_doubt(&record, step))
        {
            return Err(ResolveError::Invalid(
                "the report does not prove all that is in doubt to be not done",
            ));
        }
        let reason = match charge {
            Some(charge) => format!("the provider's report lists {} of {}", charge.id, charge.amount),
            None => "the provider's report is complete for the time of the call, and lists no charge".into(),
        };
        self.idempotency.resolve(&record, resolution, "reconciliation", &reason).await.map(|()| true)
    }

    /// *Not done* clears every doubt of a record, and the report speaks of one payment.
    fn has_other_doubt(&self, record: &Inspection, step: Option<&str>) -> bool {
        record.steps.iter().any(|other| other.state == StepState::Unknown && Some(&*other.name) != step)
            || step.is_none() && !(self.payments)(record).is_ok_and(|payments| payments.len() == 1)
    }
}
