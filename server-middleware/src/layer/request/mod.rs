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
use http::{Response, Uri};
pub use key::KeySource;
use onceward_protocol::{Key, ProblemCode};
pub use scope::Scope;
use tracing::Instrument;
use tracing::field::Empty;

use self::plan::Plan;
use super::body::Gathered;
use super::detach::Detach;
use super::handoff::Handoff;
use super::response::{self, Miswired};
use super::routes::Route;
use super::service::{AnyBody, Call, Inner};
use super::{Body, Front, Problem};
use crate::AlertKind;
use crate::engine::signals::Reception;
use crate::engine::{Admission, Intake};
use crate::store::{StoreError, StoreErrorKind};

/// On every request that has passed a layer, so that a second one on its way can tell.
#[derive(Clone)]
struct Seen;

/// The head is boxed, as are the intake and the rarer paths, because each nested future keeps room for what it is
/// given. A large future costs a copy, and a slow allocation.
pub(super) async fn serve<S, Q, R>(
    route: Arc<Route>,
    inner: S,
    mut parts: Box<Parts>,
    body: Q,
) -> Result<Response<Body<R>>, S::Error>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    if parts.extensions.insert(Seen).is_some() {
        return Ok(route.front.refuse_second_layer());
    }
    if let Some(handoff) = parts.extensions.remove::<Handoff>() {
        return Ok(Detach::new(handoff.run(route, Call { inner, parts, body: Body::passed(body) })).await);
    }
    if route.policy.terms.observed {
        return Box::pin(observe::serve(route, inner, parts, body)).await;
    }
    // Until the claim, a caller that leaves cancels the request, and nothing is lost.
    let signals = &route.front.engine.signals;
    let (plan, body) = match read_and_plan(&route, &parts, body).await {
        Ok(planned) => planned,
        Err(problem) => {
            signals.request(Reception::Refused);
            return Ok(route.front.refuse(problem));
        }
    };
    let call = Call { inner, parts, body };
    let Plan::Claim(mut intake, key) = plan else {
        signals.request(Reception::Unkeyed);
        return Ok(Box::pin(call.start()).await?.map(Body::passed));
    };
    let caller = (!intake.patience.is_zero()).then(Arc::default);
    intake.caller = caller.as_ref().map(Arc::downgrade);
    let span = tracing::info_span!("idempotency", key = intake.id.key(), onceward.result = Empty);
    Ok(Detach::new(claim(route, call, intake, key).instrument(span)).await)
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
    call: Call<S, Q>,
    intake: Box<Intake>,
    key: Option<Key>,
) -> Response<Body<R>>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    let attempt = match route.front.engine.admit(&intake).await {
        Ok(Admission::Run(attempt)) => attempt,
        other => return route.front.answer_without_running(&intake, other, key),
    };
    drop(intake);
    Box::pin(response::run(&route, attempt, key, call)).await
}

impl Front {
    fn answer_without_running<R>(
        &self,
        intake: &Intake,
        admission: Result<Admission, StoreError>,
        key: Option<Key>,
    ) -> Response<Body<R>> {
        let problem = match admission {
            Ok(Admission::Replay(state, stored)) => match response::replay(state, &stored, key) {
                Ok(Ok(response)) => return response,
                Ok(Err(problem)) => problem,
                Err(error) => {
                    self.engine.records.report(&error, Some(&intake.scope), &intake.id);
                    ProblemCode::StoreUnavailable.into()
                }
            },
            Ok(Admission::Reused) => ProblemCode::KeyReused.into(),
            Ok(Admission::InProgress(wait)) => Problem::in_progress(wait),
            Ok(Admission::Parked) => ProblemCode::OutcomeUnknown.into(),
            Ok(Admission::Expired) => ProblemCode::KeyExpired.into(),
            Ok(Admission::Run(_) | Admission::Stranded) => ProblemCode::AttemptFailed.into(),
            Err(error)
                if error.kind() == StoreErrorKind::Unknown
                    && intake.terms.recovers()
                    && intake.terms.completable =>
            {
                Problem::claim_in_doubt()
            }
            Err(_) => ProblemCode::StoreUnavailable.into(),
        };
        self.refuse(problem)
    }

    fn refuse_second_layer<R>(&self) -> Response<Body<R>> {
        let detail = "two idempotency layers are on one route: use one, and give it overrides with `route`";
        self.engine.alerts.raise(AlertKind::Misconfigured, None, None, detail);
        let mut response = self.refuse(Problem::with_detail(ProblemCode::Misconfigured, detail));
        response.extensions_mut().insert(Miswired(detail));
        response
    }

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
