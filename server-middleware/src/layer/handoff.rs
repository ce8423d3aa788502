//! How an attempt that the completer has claimed gets through the user's router to its route.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use onceward_protocol::ProblemCode;
use parking_lot::Mutex;

use super::routes::Route;
use super::service::{AnyBody, Call, Inner};
use super::{Body, response};
use crate::AlertKind;
use crate::engine::Attempt;
use crate::engine::lifecycle::Ending;

/// Carries a claimed attempt to the layer. The type is private, so no request from outside can hold one.
#[derive(Clone)]
pub(super) struct Handoff(Arc<Mutex<Option<Attempt>>>);

impl Handoff {
    pub(super) fn new(attempt: Attempt) -> Self {
        Self(Arc::new(Mutex::new(Some(attempt))))
    }

    pub(super) fn take(&self) -> Option<Attempt> {
        self.0.lock().take()
    }

    pub(super) async fn run<S, Q, R>(self, route: Arc<Route>, call: Call<S, Q>) -> Response<Body<R>>
    where
        S: Inner<Q, R>,
        Q: AnyBody,
        R: AnyBody,
    {
        let Some(attempt) = self.take() else { return route.front.refuse(ProblemCode::InProgress) };

        let refusal = if route.front.scope.of(&call.parts).as_ref() != Some(&attempt.owner.scope) {
            (AlertKind::Misconfigured, "the identity that the completer restored has another scope, or none")
        } else if !route.policy.terms.resumable
            && attempt.progress.as_ref().is_some_and(|progress| progress.has_steps())
        {
            (AlertKind::StepMismatch, "the record has steps, and its route is no longer resumable")
        } else {
            return response::run(&route, attempt, None, call).await;
        };
        attempt.owner.alert(refusal.0, refusal.1);
        attempt.settle(&Ending::Pending(None), Bytes::new()).await;
        route.front.refuse(ProblemCode::AttemptFailed)
    }
}
