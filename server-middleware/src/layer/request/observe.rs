//! Observe mode: count what the layer would have done, and let the handler answer as if it were not there.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::request::Parts;
use http::{Response, StatusCode};
use onceward_protocol::ProblemCode;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use super::intake::intake;
use super::plan::{Plan, screen};
use super::upload::{self, Stopped};
use crate::engine::lifecycle::{Parking, Report, Standing};
use crate::engine::signals::Reception;
use crate::engine::{Admission, Attempt, Intake};
use crate::format::Terms;
use crate::format::reply::{self, NO_RESPONSE};
use crate::layer::body::Gathered;
use crate::layer::detach::Detach;
use crate::layer::response::{Miswired, report_of};
use crate::layer::routes::Route;
use crate::layer::service::{AnyBody, Call, Inner};
use crate::layer::{Body, Problem};
use crate::steps::Offer;
use crate::store::State;
use crate::{ParkCause, Scope};

/// The longest that a slow store may hold up an observed request, before its handler and again after it.
const PATIENCE: Duration = Duration::from_millis(250);

/// The task that holds an observed key's record, and waits to hear how the handler ended.
struct Shadow {
    ended: oneshot::Sender<(Report, StatusCode)>,
    /// `None` if the store is too slow to wait for.
    task: Option<JoinHandle<()>>,
}

pub(super) async fn serve<S, Q, R>(
    route: Arc<Route>,
    inner: S,
    parts: Box<Parts>,
    body: Q,
) -> Result<Response<Body<R>>, S::Error>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    let (plan, body) = look(&route, &parts, body).await;
    let signals = &route.front.engine.signals;
    let shadow = match plan {
        Ok(Plan::Claim(intake, Some(_))) => Some(Shadow::start(route.clone(), *intake).await),
        Ok(_) => {
            signals.observed(Reception::Unkeyed);
            None
        }
        Err(problem) => {
            tracing::info!(code = problem.code().as_str(), "the layer would have refused this request");
            signals.observed(Reception::Refused);
            None
        }
    };
    let call = Call { inner, parts, body };
    let response = match route.policy.terms.resumable {
        true => Detach::new(run_with_steps(route.clone(), call).in_current_span()).await?,
        false => call.start().await?.map(Body::passed),
    };
    if let Some(Shadow { ended, task }) = shadow {
        _ = ended.send((report_of(&route.policy, &response), response.status()));
        if let Some(task) = task {
            _ = timeout(PATIENCE, task).await;
        }
    }
    Ok(response)
}

/// Plans as the layer would, and gives the body back as it came, however far it was read.
async fn look<Q: AnyBody>(route: &Route, parts: &Parts, body: Q) -> (Result<Plan, Problem>, Body<Q>) {
    let screened = match screen(route, parts) {
        Ok(Some(screened)) => screened,
        other => return (other.map(|_| Plan::Pass), Body::passed(body)),
    };
    let (mut body, mut gathered, limit) =
        (Box::pin(body), Gathered::default(), route.policy.max_request_bytes);
    let read = upload::read(body.as_mut(), &mut gathered, limit).await;
    let (data, trailers) = gathered.into_parts();
    match read {
        Ok(()) => (screened.plan(route, parts, &data), Body::whole(data, trailers)),
        Err(stopped) => {
            let problem = stopped.to_problem(limit);
            let rest = if let Stopped::Failed(error) = stopped { Err(Some(error)) } else { Ok(body) };
            (Err(problem), Body::begun(data, rest))
        }
    }
}

impl Shadow {
    async fn start(route: Arc<Route>, intake: Intake) -> Self {
        let terms = Terms { resumable: false, completable: false, ..intake.terms };
        let ((claimed, claim), (ended, end)) = (oneshot::channel(), oneshot::channel());
        let hold = async move {
            let (engine, intake) = (&route.front.engine, Intake { terms, ..intake });
            let admission = engine.admit_uncounted(&intake).await;
            let reception = match admission {
                Ok(Admission::Replay(State::Unknown, _) | Admission::Parked)
                    if route.policy.terms.resumable =>
                {
                    Reception::Resumed
                }
                Ok(Admission::Stranded) => Reception::Resumed,
                _ => Reception::of(&intake, &admission),
            };
            tracing::debug!(key = intake.id.key(), result = reception.as_str(), "observed a request");
            engine.signals.observed(reception);
            _ = claimed.send(());
            let Ok(Admission::Run(attempt)) = admission else { return };
            // No observed record parks: its handler would not be held back anyway.
            let (report, status) = end.await.unwrap_or((Report::Failure, NO_RESPONSE));
            let report = if report == Report::Unknown { Report::Failure } else { report };
            settle(attempt, &Standing::default(), report, status).await;
        };
        let task = tokio::spawn(hold.in_current_span());
        Self { ended, task: timeout(PATIENCE, claim).await.is_ok().then_some(task) }
    }
}

/// Gives the handler its steps under a one-off key, so that a duplicate runs in full, as it did without the layer.
async fn run_with_steps<S, Q, R>(
    route: Arc<Route>,
    mut call: Call<S, Q>,
) -> Result<Response<Body<R>>, S::Error>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    let scope = route.front.scope.of(&call.parts).unwrap_or_else(|| Scope::GLOBAL.into());
    let admission = match intake(&route, scope, None, &call.parts, &[]) {
        Ok(intake) => route.front.engine.admit_uncounted(&intake).await.ok(),
        Err(_) => None,
    };
    let Some(Admission::Run(attempt)) = admission else {
        // Only a handler that takes an operation cannot do without the store.
        let response = call.start().await?;
        return Ok(match response.extensions().get::<Miswired>() {
            Some(_) => route.front.refuse(ProblemCode::StoreUnavailable),
            None => response.map(Body::passed),
        });
    };
    if let Some(progress) = attempt.progress.clone() {
        call.parts.extensions.insert(Offer { progress, max_response_bytes: 0 });
    }
    let handler = async move { call.start().await };
    let result = AssertUnwindSafe(pin!(handler)).catch_unwind().await;

    let standing = attempt.standing();
    let (report, status) = match &result {
        Ok(Ok(response)) => (report_of(&route.policy, response), response.status()),
        Ok(Err(_)) => (Report::Crash(Parking(ParkCause::HandlerFailed, String::new())), NO_RESPONSE),
        Err(_) => (Report::Crash(Parking(ParkCause::Panic, String::new())), NO_RESPONSE),
    };
    match attempt.progress.as_deref() {
        Some(progress) if progress.committed().is_some() => {}
        // Steps that were left halfway need a person, in this mode as in any.
        Some(progress) if progress.has_steps() => settle(attempt, &standing, report, status).await,
        _ => settle(attempt, &Standing::default(), Report::Final, status).await,
    }
    result.unwrap_or_else(|panic| resume_unwind(panic)).map(|response| response.map(Body::passed))
}

async fn settle(attempt: Attempt, standing: &Standing, report: Report, status: StatusCode) {
    let ending = attempt.conclude(standing, report);
    attempt.settle(&ending, reply::status_only(status)).await;
}
