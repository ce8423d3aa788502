//! From an attempt to an answer: run the handler, settle the record, and say what the answer proves.

mod mark;
mod stored;
mod stream;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::header::TRANSFER_ENCODING;
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode, Version};
pub use mark::Mark;
pub(crate) use mark::Miswired;
pub(super) use mark::report_of;
#[cfg(all(feature = "axum", feature = "postgres"))]
pub(super) use mark::take_secret;
use onceward_protocol::{Key, Outcome, ProblemCode};
pub(super) use stored::replay;
use stored::{as_committed, stamp};
use tower::BoxError;

use super::body::{Gathered, own};
use super::routes::Route;
use super::service::{AnyBody, Call, Inner};
use super::{Body, Problem};
use crate::ParkCause;
use crate::engine::lifecycle::{Ending, Fault, Parking, Report, Standing};
use crate::engine::{Attempt, Settled, describe};
use crate::format::reply;
use crate::steps::Offer;

/// A body that is still ready after this many frames is streamed.
const READY_FRAMES: u8 = 64;

/// A handler's response, with as much of its body as was ready.
struct Answer<R> {
    parts: Parts,
    gathered: Gathered,
    rest: Option<Pin<Box<R>>>,
}

pub(super) async fn run<S, Q, R>(
    route: &Route,
    attempt: Attempt,
    key: Option<Key>,
    mut call: Call<S, Q>,
) -> Response<Body<R>>
where
    S: Inner<Q, R>,
    Q: AnyBody,
    R: AnyBody,
{
    let limit = route.policy.max_response_bytes;
    if let Some(progress) = &attempt.progress {
        call.parts.extensions.insert(Offer { progress: progress.clone(), max_response_bytes: limit });
    }
    let handler = async move {
        let has_chunks = call.parts.version > Version::HTTP_10;
        let response = call.start().await.map_err(Into::into)?;
        gather_ready(response, limit, has_chunks).await
    };
    let answer = attempt.run(pin!(handler)).await.and_then(|answer| answer.map_err(failure));
    let standing = attempt.standing();
    if let Some(committed) = attempt.progress.as_ref().and_then(|progress| progress.committed()) {
        return as_committed(&committed, key, answer.ok().map(|answer| answer.parts.headers))
            .unwrap_or_else(|problem| route.front.refuse(problem));
    }
    let result = match answer {
        Ok(answer) => respond(route, attempt, standing, key, answer).await,
        Err(crash) => Err(give_up(attempt, &standing, Report::Crash(crash)).await),
    };
    result.unwrap_or_else(|problem| route.front.refuse(problem))
}

async fn gather_ready<R: AnyBody>(
    response: Response<R>,
    limit: usize,
    has_chunks: bool,
) -> Result<Box<Answer<R>>, BoxError> {
    let (mut parts, body) = response.into_parts();
    // An upstream's framing. The body may leave here with a length, and hyper sends nothing that has both.
    parts.headers.remove(TRANSFER_ENCODING);
    let (mut body, mut gathered) = (Box::pin(body), Gathered::default());
    // The head itself has to wait for the end if there is no body to hold back, or if a closed connection is all
    // that ends the body, so that a broken one would look whole.
    let waits = matches!(parts.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
        || stream::length(&parts, &*body, 0).map_or(!has_chunks, |length| length == 0);
    let mut frames_left = (!waits).then_some(READY_FRAMES);
    let ended = poll_fn(|cx| {
        while gathered.len() <= limit && frames_left != Some(0) {
            match body.as_mut().poll_frame(cx) {
                Poll::Ready(Some(frame)) => gathered.push(own(frame)?, 0),
                Poll::Ready(None) => return Poll::Ready(Ok::<_, BoxError>(true)),
                Poll::Pending if frames_left.is_none() => return Poll::Pending,
                Poll::Pending => break,
            }
            frames_left = frames_left.map(|left| left - 1);
        }
        Poll::Ready(Ok(false))
    });
    let rest = (!ended.await?).then_some(body);
    Ok(Box::new(Answer { parts, gathered, rest }))
}

async fn respond<R: AnyBody>(
    route: &Route,
    attempt: Attempt,
    standing: Standing,
    key: Option<Key>,
    answer: Box<Answer<R>>,
) -> Result<Response<Body<R>>, Problem> {
    let Answer { mut parts, gathered, rest } = *answer;
    if let Some(Miswired(detail)) = parts.extensions.remove() {
        return Err(match attempt.conclude(&standing, Report::NotDone) {
            Ending::NotDone => {
                Box::pin(attempt.settle(&Ending::NotDone, Bytes::new())).await;
                Problem::with_detail(ProblemCode::Misconfigured, detail)
            }
            _ => give_up(attempt, &standing, Report::NotDone).await,
        });
    }
    let terms = attempt.owner.head.terms;
    let is_secret = mark::take_secret(&mut parts);
    let report = mark::take_report(&route.policy, terms.resumable, &mut parts);
    if report == Report::Final && standing.fault.is_none() {
        attempt.alert_on_missed_step();
    }
    // A caller that knows nothing of our headers would take this for a success.
    let misleads = standing.loose_ends && parts.status.as_u16() < 400;
    if standing.fault.is_some() || misleads {
        return Err(give_up(attempt, &standing, report).await);
    }

    let ending = attempt.conclude(&standing, report);
    let (data, mut trailers) = gathered.into_parts();
    let limit = if is_secret { None } else { Some(route.policy.max_response_bytes) };
    let mut outcome = ending.state().outcome();
    let body = match rest {
        Some(rest) => stream::start(attempt, standing, ending, &parts, (data, trailers), rest, limit),
        None => {
            let stored = match limit {
                Some(_) => reply::encode(parts.status, &parts.headers, &data, trailers.as_ref()),
                None => reply::status_only(parts.status),
            };
            outcome = proven(Box::pin(attempt.settle(&ending, stored)).await, &ending, terms.recovers())?;
            trailers.iter_mut().for_each(drop_ours);
            Body::whole(data, trailers)
        }
    };
    drop_ours(&mut parts.headers);
    stamp(&mut parts.headers, key, outcome);
    Ok(Response::from_parts(parts, body))
}

/// What the handler's answer proves, now that the store has had its say.
fn proven(settled: Settled, ending: &Ending, recovers: bool) -> Result<Outcome, Problem> {
    match (settled, ending) {
        // The work is done, and a caller that was told to retry could get it done again.
        (Settled::Fenced, Ending::Finished) if !recovers => Ok(Outcome::Final),
        (Settled::Fenced, _) => Err(Problem::in_progress(Duration::ZERO)),
        // If the release never lands, the lease lapses and the completer does the work.
        (Settled::Delayed, Ending::NotDone) if recovers => Ok(Outcome::Pending),
        _ => Ok(ending.state().outcome()),
    }
}

/// Ends an attempt that has no response worth passing on.
async fn give_up(attempt: Attempt, standing: &Standing, report: Report) -> Problem {
    let (ending, now) = (attempt.conclude(standing, report), attempt.owner.clock.earliest());
    let (recovers, settled) =
        (attempt.owner.head.terms.recovers(), Box::pin(attempt.settle(&ending, Bytes::new())).await);
    match ending {
        _ if recovers && standing.fault == Some(Fault::Fenced) => Problem::in_progress(Duration::ZERO),
        // After a failed step, what fenced it may be its own commit, whose answer was lost.
        Ending::Pending(_) if settled == Settled::Fenced && standing.fault.is_none() => {
            Problem::in_progress(Duration::ZERO)
        }
        Ending::Parked(_) if recovers && settled == Settled::Fenced => Problem::in_progress(Duration::ZERO),
        Ending::Pending(Some(until)) => Problem::in_progress(until.since(now)),
        Ending::Pending(None) => ProblemCode::AttemptFailed.into(),
        _ => ProblemCode::OutcomeUnknown.into(),
    }
}

fn failure(error: BoxError) -> Parking {
    let detail = describe(&*error);
    tracing::warn!(error = detail, "the handler failed");
    Parking(ParkCause::HandlerFailed, detail)
}

fn drop_ours(fields: &mut HeaderMap) {
    while let Some(name) = fields.keys().find(|name| reply::is_ours(name)).cloned() {
        fields.remove(name);
    }
}
