//! What the engine is told about a request.

use std::time::Duration;

use http::HeaderMap;
use http::request::Parts;
use onceward_protocol::{Key, ProblemCode, header};

use super::original_uri;
use crate::Problem;
use crate::engine::Intake;
use crate::fingerprint::{self, Target};
use crate::format::{Terms, request};
use crate::layer::policy::Recipe;
use crate::layer::routes::Route;

/// Without a key, the request gets one that nobody else knows.
pub(super) fn intake(
    route: &Route,
    scope: String,
    key: Option<&Key>,
    request: &Parts,
    body: &[u8],
) -> Result<Intake, Problem> {
    let (policy, uri) = (&route.policy, original_uri(request));
    let target = Target {
        method: &request.method,
        uri,
        headers: &request.headers,
        listed: &policy.fingerprint_headers,
    };
    let fingerprint = match &policy.recipe {
        Recipe::Canonical => fingerprint::canonical(&target, body),
        Recipe::Exact => fingerprint::exact(&target, body),
        Recipe::Custom(identify) => fingerprint::opaque(&identify(request, body)),
    };
    let namespace = &route.front.engine.namespace;
    let (id, terms, age) = match key {
        Some(key) => (namespace.id(&scope, key), policy.terms, age(&request.headers)?),
        None => (
            namespace.id(&scope, &one_off_key()),
            Terms { one_off: true, observed: false, entity: false, completable: false, ..policy.terms },
            None,
        ),
    };
    let kept = match terms.completable && !terms.observed {
        true => request::whole(
            &request.method,
            uri,
            request.headers.iter().filter(|(name, _)| policy.keeps(name)),
            body,
        ),
        false => request::label_only(request.method.as_str(), uri.path()),
    };
    Ok(Intake { id, scope, fingerprint, terms, request: kept, age, patience: policy.patience, caller: None })
}

fn one_off_key() -> Key {
    Key::new(format!("one-off-{:032x}", rand::random::<u128>())).expect("hex digits are printable")
}

/// An age that cannot be read is refused: taken as absent, it could let a late retry run again.
fn age(headers: &HeaderMap) -> Result<Option<Duration>, Problem> {
    let Some(value) = headers.get(header::AGE) else { return Ok(None) };
    let digits = value.to_str().unwrap_or_default().trim();
    if digits.is_empty()
        || !digits.bytes().all(|byte| byte.is_ascii_digit())
        || headers.get_all(header::AGE).iter().count() > 1
    {
        let detail = "Idempotency-Age must be given once, as the whole seconds since the first attempt.";
        return Err(Problem::with_detail(ProblemCode::KeyInvalid, detail));
    }
    Ok(Some(Duration::from_secs(digits.parse().unwrap_or(u64::MAX))))
}
