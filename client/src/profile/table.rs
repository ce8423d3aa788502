//! The table that says what a response proves.

use http::{HeaderName, StatusCode};
use onceward_protocol::{Outcome, ProblemCode, header};

use crate::Response;

const STRIPE_SHOULD_RETRY: HeaderName = HeaderName::from_static("stripe-should-retry");

/// What one response proves, and whether another attempt can help.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This is the result. It clears all doubt.
    Final,
    /// This is the result, unless an earlier attempt may have run: the refusal may come from in front of
    /// the API's deduplication.
    Refused,
    /// An earlier attempt did the work, and this is not its response. It becomes a
    /// [stand-in](Response::stand_in).
    DoneEarlier {
        /// The status that the original response had.
        status: StatusCode,
        /// The id of what was made, if the API names it.
        resource: Option<String>,
    },
    /// This attempt did nothing. Doubt about an earlier one remains.
    NotDone {
        /// Whether to try again.
        retry: bool,
    },
    /// This attempt did nothing, and is made once more if there are fresh credentials.
    Unauthorized,
    /// This attempt did nothing, because the key belongs to a different request.
    KeyReused,
    /// An attempt is still running. It is polled until the deadline, at no cost in attempts or budget.
    InProgress,
    /// The work may have happened.
    Doubt {
        /// Whether to try again.
        retry: bool,
    },
}

impl Verdict {
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Final | Self::Refused | Self::DoneEarlier { .. } => "final",
            Self::NotDone { .. } | Self::Unauthorized | Self::KeyReused => "not_done",
            Self::InProgress => "in_progress",
            Self::Doubt { .. } => "doubt",
        }
    }
}

pub(super) fn verdict(response: &Response) -> Verdict {
    let advice = response.flag(&header::SHOULD_RETRY).or_else(|| response.flag(&STRIPE_SHOULD_RETRY));
    let outcome = response.headers.get(header::OUTCOME).map(|value| Outcome::parse(value.as_bytes()));
    let replayed = response.is_replayed();
    let verdict = match (response.problem(), outcome) {
        (Some(problem), _) => by_problem(problem, outcome, response),
        // A word from a later release proves nothing to this one.
        (None, Some(None)) => Verdict::Doubt { retry: advice == Some(true) },
        (None, None) if response.headers.contains_key(header::PROBLEM) => {
            Verdict::Doubt { retry: advice == Some(true) }
        }
        (None, Some(Some(Outcome::Final))) => Verdict::Final,
        (None, Some(Some(Outcome::NotDone))) => Verdict::NotDone { retry: true },
        (None, Some(Some(outcome))) => Verdict::Doubt { retry: outcome.should_retry() },
        (None, None) if replayed && is_inconclusive(response.status) => Verdict::Doubt { retry: false },
        (None, None) if replayed => Verdict::Final,
        (None, None) => match (by_status(response.status), advice) {
            (verdict, None) => verdict,
            (Verdict::NotDone { .. } | Verdict::Unauthorized, Some(retry)) => Verdict::NotDone { retry },
            (Verdict::Doubt { .. }, Some(retry)) | (_, Some(retry @ true)) => Verdict::Doubt { retry },
            (verdict, Some(false)) => verdict,
        },
    };
    match verdict {
        Verdict::NotDone { .. } if replayed => Verdict::NotDone { retry: false },
        Verdict::Doubt { .. } if replayed => Verdict::Doubt { retry: false },
        verdict => verdict,
    }
}

fn by_problem(problem: ProblemCode, outcome: Option<Option<Outcome>>, response: &Response) -> Verdict {
    use ProblemCode::*;
    let retry = problem.should_retry();
    match problem {
        InProgress => Verdict::InProgress,
        KeyReused => Verdict::KeyReused,
        ResponseNotStored if matches!(outcome, None | Some(Some(Outcome::Final))) => Verdict::DoneEarlier {
            status: original_status(response).unwrap_or(response.status),
            resource: None,
        },
        KeyMissing | KeyInvalid | BodyUnreadable | BodyTooLarge | GrpcUnsupported | StoreUnavailable
        | ScopeMissing | Misconfigured
            if matches!(outcome, None | Some(Some(Outcome::NotDone))) =>
        {
            Verdict::NotDone { retry }
        }
        _ => Verdict::Doubt { retry },
    }
}

fn original_status(response: &Response) -> Option<StatusCode> {
    let status = response.json::<serde_json::Value>().ok()?["original_status"].as_u64()?;
    StatusCode::from_u16(status.try_into().ok()?).ok()
}

fn is_inconclusive(status: StatusCode) -> bool {
    status == StatusCode::REQUEST_TIMEOUT || status.as_u16() >= 500
}

fn by_status(status: StatusCode) -> Verdict {
    match status.as_u16() {
        429 => Verdict::NotDone { retry: true },
        401 => Verdict::Unauthorized,
        403 | 404 => Verdict::Refused,
        408 | 409 | 500..=599 => Verdict::Doubt { retry: true },
        200..=299 | 303 | 400..=499 => Verdict::Final,
        _ => Verdict::Doubt { retry: false },
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn every_row_of_the_table() {
        let (again, stop) = (Doubt { retry: true }, Doubt { retry: false });
        let created = DoneEarlier { status: StatusCode::CREATED, resource: None };
        for (status, headers, expected) in [
            (201, "", Final),
            (303, "", Final),
            (402, "", Final),
            (403, "", Refused),
            (404, "", Refused),
            (401, "", Unauthorized),
            (429, "", NotDone { retry: true }),
            (408, "", again.clone()),
            (409, "", again.clone()),
            (503, "", again.clone()),
            (302, "", stop.clone()),
            (307, "", stop.clone()),
            (500, "x-should-retry:false", stop.clone()),
            (400, "stripe-should-retry:TRUE", again.clone()),
            (400, "stripe-should-retry:false", Final),
            (429, "stripe-should-retry:false", NotDone { retry: false }),
            (500, "idempotent-replayed:true x-should-retry:true", stop.clone()),
            (408, "idempotent-replayed:true", stop.clone()),
            (404, "idempotent-replayed:true", Final),
            (429, "idempotent-replayed:true", Final),
            (500, "idempotent-replayed:true idempotency-outcome:final", Final),
            (403, "idempotency-outcome:final x-should-retry:true", Final),
            (400, "idempotency-outcome:not-done", NotDone { retry: true }),
            (200, "idempotency-outcome:Pending", again.clone()),
            (200, "idempotency-outcome:unknown", stop.clone()),
            (200, "idempotency-outcome:novel", stop.clone()),
            (400, "idempotency-problem:novel", stop.clone()),
            (409, "idempotency-problem:in-progress", InProgress),
            (422, "idempotency-problem:key-reused", KeyReused),
            (412, "idempotency-problem:key-expired", stop.clone()),
            (500, "idempotency-problem:outcome-unknown", stop.clone()),
            (503, "idempotency-problem:attempt-failed", again.clone()),
            (503, "idempotency-problem:store-unavailable", NotDone { retry: true }),
            (413, "idempotency-problem:body-too-large", NotDone { retry: false }),
            (500, "idempotency-problem:misconfigured idempotency-outcome:pending", stop.clone()),
            (500, "idempotency-problem:response-not-stored idempotency-outcome:final", created),
            (500, "idempotency-problem:response-not-stored idempotency-outcome:unknown", stop.clone()),
        ] {
            let mut response = Response::new(status.try_into().unwrap(), r#"{"original_status": 201}"#);
            for (name, value) in headers.split(' ').filter_map(|header| header.split_once(':')) {
                response.headers.insert(name, value.parse().unwrap());
            }
            assert_eq!(verdict(&response), expected, "{status} {headers}");
        }
    }
}
