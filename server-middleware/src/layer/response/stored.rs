//! Responses that are built from a record, and the headers that say what a response proves.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response};
use onceward_protocol::{Key, Outcome, ProblemCode, header};

use crate::format::reply::{self, Stored};
use crate::layer::problem::flag;
use crate::layer::{Body, Problem};
use crate::store::{State, StoreError};

/// The first caller gets what `finish` committed, whatever the handler did afterwards, and the handler's cookies.
pub(super) fn as_committed<R>(
    committed: &Bytes,
    key: Option<Key>,
    returned: Option<HeaderMap>,
) -> Result<Response<Body<R>>, Problem> {
    let mut response =
        replay(State::Finished, committed, key).map_err(|_| Problem::from(ProblemCode::AttemptFailed))??;
    response.headers_mut().remove(header::REPLAYED);
    for (name, value) in returned.iter().flatten().filter(|(name, _)| reply::belongs_to_one_exchange(name)) {
        response.headers_mut().append(name, value.clone());
    }
    Ok(response)
}

pub(in crate::layer) fn replay<R>(
    state: State,
    stored: &Bytes,
    key: Option<Key>,
) -> Result<Result<Response<Body<R>>, Problem>, StoreError> {
    Ok(match reply::decode(stored)? {
        Stored::StatusOnly(status) => Err(Problem::not_stored(status, state.outcome())),
        Stored::Whole(reply) => {
            let mut response = reply.response.map(|body| Body::whole(body, reply.trailers));
            stamp(response.headers_mut(), key, state.outcome());
            response.headers_mut().insert(header::REPLAYED, flag(true));
            Ok(response)
        }
    })
}

pub(super) fn stamp(headers: &mut HeaderMap, key: Option<Key>, outcome: Outcome) {
    if let Some(key) = key {
        headers.insert(header::KEY, key.into_header());
    }
    headers.insert(header::OUTCOME, HeaderValue::from_static(outcome.as_str()));
    headers.insert(header::SHOULD_RETRY, flag(outcome.should_retry()));
}
