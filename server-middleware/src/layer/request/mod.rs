//! From a request to an attempt, or to an answer without one. Refusals come in the order key, scope, body.

mod intake;
mod key;
mod observe;
mod plan;
mod scope;
mod upload;

use std::pin::pin;
use std::sync::Arc;

use http::request::Parts;
use http::{Request, Response, Uri};
pub use key::KeySource;
use onceward_protocol::{Key, ProblemCode};
pub use scope::Scope;
use tracing::Instrument;
use tracing::field::Empty;

use self::plan::Plan;
use super::body::Gathered;
use super::completer::Handoff;
use super::detach::Detach;
use super::response::{self, Miswired};
use super::routes::Route;
use super::service::{AnyBody, Inner};
use super::{Body, Front, Problem};
use crate::AlertKind;
use crate::engine::signals::Reception;
use crate::engine::{Admission, Intake};
use crate::store::StoreErrorKind;

/// On every request that has passed a layer, so that a second one on its way can tell.
#[derive(Clone)]
struct Seen;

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
    if let Some(handoff) = parts.extensions.remove::<Handoff>() {
        return Ok(
            Detach::new(handoff.run(route, inner, Request::from_parts(parts, Body::passed(body)))).await
        );
    }
    if route.policy.terms.observed {
        return Box::pin(observe::serve(route, inner, parts, body)).await;
    }
    // Until the claim, a caller that leaves cancels the request, and nothing is lost.
    let signals = &route.front.engine.signals;
    Ok(match read_and_plan(&route, &parts, body).await {
        Ok((Plan::Claim(mut intake, key), body)) => {
            let caller = (!intake.patience.is_zero()).then(Arc::default);
            intake.caller = caller.as_ref().map(Arc::downgrade);
            let span = tracing::info_span!("idempotency", key = intake.id.key(), onceward.result = Empty);
            Detach::new(claim(route, inner, Request::from_parts(parts, body), intake, key).instrument(span))
                .await
        }
        Ok((Plan::Pass, body)) => {
            signals.request(Reception::Unkeyed);
            inner.call(Request::from_parts(parts, body)).await?.map(Body::passed)
        }
        Err(problem) => {
            signals.request(Reception::Refused);
            route.front.refuse(problem)
        }
    })
}

async fn read_and_plan<Q: AnyBody>(
    route: &Route,
    parts: &Parts,
    body: Q,
) -> Result<(Plan, Body<Q>), Problem> {
    let Some(screened) = plan::screen(route, parts)? else { return Ok((Plan::Pass, Body::passed(body))) };
    let (mut gathered, limit) = (Gathered::default(), route.policy.max_request_bytes);
    upload::read(pin!(body), &mut gathered, limit).await.map_err(|stopped| stopped.to_problem(limit))?;
    let (data, trailers) = gathered.into_parts();
    Ok((screened.plan(route, parts, &data)?, Body::whole(data, trailers)))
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
        Err(error)
            if error.kind() == StoreErrorKind::Unknown
                && intake.terms.recovers()
                && intake.terms.completable =>
        {
            Problem::claim_in_doubt()
        }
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
