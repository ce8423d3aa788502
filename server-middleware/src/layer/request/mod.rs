//! From a request to an attempt, or to an answer without one. Refusals come in the order key, scope, body.

mod intake;
mod key;
mod scope;
mod upload;

use std::sync::Arc;

use http::request::Parts;
use http::{Request, Response, Uri};
pub use key::KeySource;
use onceward_protocol::{Key, ProblemCode};
pub use scope::Scope;
use tracing::Instrument;

use super::completer::Handoff;
use super::detach::Detach;
use super::response::{self, Miswired};
use super::routes::Route;
use super::service::{AnyBody, Inner};
use super::{Body, Front, Problem};
use crate::AlertKind;
use crate::engine::{Admission, Intake};
use crate::fingerprint::{self, Media};

/// On every request that has passed a layer, so that a second one on its way can tell.
#[derive(Clone)]
struct Seen;

#[expect(clippy::large_enum_variant, reason = "it is matched at once")]
enum Plan {
    /// No key, and none needed.
    Pass,
    Claim(Intake, Option<Key>),
    /// The completer has claimed the record already.
    Complete(Handoff),
}

pub(super) async fn serve<S, Q, R>(
    route: Arc<Route>,
    mut inner: S,
    mut parts: Parts,
    body: Q,
) -> Result<Response<Body<R>>, S::Error>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    if parts.extensions.insert(Seen).is_some() {
        let detail = "two idempotency layers are on one route: use one, and give it overrides with `route`";
        route.front.engine.alerts.raise(AlertKind::Misconfigured, None, None, detail);
        let mut response = route.front.refuse(Problem::with_detail(ProblemCode::Misconfigured, detail));
        response.extensions_mut().insert(Miswired(detail));
        return Ok(response);
    }
    let (plan, body) = match plan(&route, &mut parts, body).await {
        Ok(planned) => planned,
        Err(problem) => return Ok(route.front.refuse(problem)),
    };
    let request = Request::from_parts(parts, body);
    // Until here a caller that leaves cancels the request, and nothing is lost.
    Ok(match plan {
        Plan::Pass => inner.call(request).await?.map(Body::passed),
        Plan::Claim(intake, key) => {
            let span = tracing::info_span!("idempotency", key = intake.id.key());
            Detach::new(claim(route, inner, request, intake, key).instrument(span)).await
        }
        Plan::Complete(handoff) => Detach::new(handoff.run(route, inner, request)).await,
    })
}

async fn plan<Q: AnyBody>(route: &Route, parts: &mut Parts, body: Q) -> Result<(Plan, Body<Q>), Problem> {
    let policy = &route.policy;
    if let Some(handoff) = parts.extensions.remove() {
        return Ok((Plan::Complete(handoff), Body::passed(body)));
    }
    // Gives `None` if the request passes through.
    let identify = |parts: &Parts, body: &[u8]| match policy.key.find(parts, body)? {
        None if policy.requires_key(parts) => Err(policy.key.missing()),
        None if !policy.terms.resumable => Ok(None),
        key => Ok(Some((key, route.front.scope_of(parts)?))),
    };
    let mut identity = None;
    if !policy.key.needs_body() {
        identity = identify(parts, &[])?;
        if identity.is_none() {
            return Ok((Plan::Pass, Body::passed(body)));
        }
    }
    if matches!(fingerprint::media(&parts.headers), Media::Grpc) {
        return Err(ProblemCode::GrpcUnsupported.into());
    }
    let (data, trailers) = upload::read(body, policy.max_request_bytes).await?;
    if policy.key.needs_body() {
        identity = identify(parts, &data)?;
    }
    let plan = match identity {
        Some((key, scope)) => Plan::Claim(intake::intake(route, scope, key.as_ref(), parts, &data)?, key),
        None => Plan::Pass,
    };
    Ok((plan, Body::whole(data, trailers)))
}

async fn claim<S, Q, R>(
    route: Arc<Route>,
    inner: S,
    request: Request<Body<Q>>,
    intake: Intake,
    key: Option<Key>,
) -> Response<Body<R>>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    let admission = route.front.engine.admit(&intake).await;
    let problem = match admission {
        Ok(Admission::Run(attempt)) => {
            drop(intake);
            return response::run(&route, attempt, key, inner, request).await;
        }
        Ok(Admission::Replay(state, stored)) => match response::replay(state, &stored, key) {
            Ok(Ok(response)) => return response,
            Ok(Err(problem)) => problem,
            Err(error) => {
                route.front.engine.records.report(&error, Some(&intake.scope), &intake.id);
                ProblemCode::StoreUnavailable.into()
            }
        },
        Ok(Admission::Reused) => ProblemCode::KeyReused.into(),
        Ok(Admission::InProgress(wait)) => Problem::in_progress(wait),
        Ok(Admission::Parked) => ProblemCode::OutcomeUnknown.into(),
        Ok(Admission::Expired) => ProblemCode::KeyExpired.into(),
        Ok(Admission::Stranded) => ProblemCode::AttemptFailed.into(),
        Err(_) => ProblemCode::StoreUnavailable.into(),
    };
    route.front.refuse(problem)
}

impl Front {
    pub(crate) fn scope_of(&self, request: &Parts) -> Result<String, Problem> {
        self.scope.of(request).ok_or_else(|| {
            tracing::error!(
                "a request has no scope. The likely cause is layer order: authentication must run outside the \
                 idempotency layer, which in axum means adding it later, and must refuse anonymous requests"
            );
            ProblemCode::ScopeMissing.into()
        })
    }
}

/// The URI as the caller sent it, before any `nest` stripped its prefix.
pub(super) fn original_uri(request: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = request.extensions.get() {
        return uri;
    }
    &request.uri
}
