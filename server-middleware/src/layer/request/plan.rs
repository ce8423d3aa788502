//! What to do with a request, as far as that can be told without the store.

use http::request::Parts;
use onceward_protocol::{Key, ProblemCode};

use super::intake::intake;
use crate::Problem;
use crate::engine::Intake;
use crate::fingerprint::{self, Media};
use crate::layer::routes::Route;

pub(super) enum Plan {
    /// No key, and none needed.
    Pass,
    Claim(Box<Intake>, Option<Key>),
}

/// The head is acceptable, and the body is needed. With the key and the scope, unless the key is in the body.
pub(super) struct Screened(Option<Identity>);

type Identity = (Option<Key>, String);

/// Gives `None` if the request passes through with its body unread.
pub(super) fn screen(route: &Route, request: &Parts) -> Result<Option<Screened>, Problem> {
    let mut identity = None;
    if !route.policy.key.needs_body() {
        identity = identify(route, request, &[])?;
        if identity.is_none() {
            return Ok(None);
        }
    }
    match fingerprint::media(&request.headers) {
        Media::Grpc => Err(ProblemCode::GrpcUnsupported.into()),
        _ => Ok(Some(Screened(identity))),
    }
}

impl Screened {
    pub(super) fn plan(self, route: &Route, request: &Parts, body: &[u8]) -> Result<Plan, Problem> {
        let identity = if self.0.is_some() { self.0 } else { identify(route, request, body)? };
        Ok(match identity {
            Some((key, scope)) => {
                Plan::Claim(Box::new(intake(route, scope, key.as_ref(), request, body)?), key)
            }
            None => Plan::Pass,
        })
    }
}

/// Gives `None` if the request needs no record.
fn identify(route: &Route, request: &Parts, body: &[u8]) -> Result<Option<Identity>, Problem> {
    let policy = &route.policy;
    match policy.key.find(request, body)? {
        None if policy.requires_key(request) => Err(policy.key.missing()),
        None if !policy.terms.resumable => Ok(None),
        key => Ok(Some((key, route.front.scope_of(request)?))),
    }
}
