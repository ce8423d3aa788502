//! Finishes pending work that its callers abandoned, by sending the kept request through the user's own router.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::CONTENT_LENGTH;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use tokio::task::{JoinHandle, JoinSet};
use tower::{BoxError, Service, ServiceExt};
use tracing::Instrument;

use super::handoff::Handoff;
use crate::engine::lifecycle::{Ending, Parking};
use crate::engine::{Completion, Engine};
use crate::format::request;
use crate::store::{RecordId, Selection, State, StoreError};
use crate::{AlertKind, Idempotency, InvalidSetting, ParkCause};

/// Finishes the pending records of resumable routes whose callers have stopped retrying. Any number of nodes may
/// run one. Made by [`Idempotency::completer`].
#[must_use = "a completer does nothing until it is spawned"]
pub struct Completer<S, F> {
    engine: Arc<Engine>,
    router: S,
    restore: F,
    interval: Duration,
    concurrency: usize,
    pace: Completion,
}

impl Idempotency {
    /// Makes a completer from the router as it is **before authentication is added**. It must serve every
    /// resumable route of this namespace under its full path, so give the whole router, not one that is nested.
    ///
    /// `restore` is given a record's scope. What it gives is put into the request's extensions, in the place of what
    /// authentication would have put there. If it gives `None`, the record stays pending.
    ///
    /// ```
    /// # use onceward_server::*;
    /// # #[derive(Clone)] struct User { id: String }
    /// # #[tokio::main] async fn main() -> Result<(), InvalidSetting> {
    /// # let idempotency = Idempotency::new(MemoryStore::new(), Scope::from_extension(|user: &User| user.id.clone()));
    /// # let routes = axum::Router::new();
    /// let protected = routes.layer(idempotency.layer_with(Policy::resumable())?);
    /// idempotency.completer(protected.clone(), async |id| Some(User { id })).spawn()?;
    /// # Ok(()) }
    /// ```
    pub fn completer<S, F, Restored>(&self, router: S, restore: F) -> Completer<S, F>
    where
        F: Fn(String) -> Restored,
    {
        let pace = Completion {
            idle: Duration::from_secs(60),
            max_attempts: 20,
            max_pause: Duration::from_secs(3600),
        };
        Completer {
            engine: self.engine().clone(),
            router,
            restore,
            interval: Duration::from_secs(5),
            concurrency: 32,
            pace,
        }
    }
}

impl<S, F> Completer<S, F> {
    /// How often it looks for work: every 5 s by default.
    pub fn every(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// How long it leaves a record to its caller: a minute by default. Its own pauses double from this, up to an hour.
    pub fn idle(mut self, idle: Duration) -> Self {
        self.pace.idle = idle;
        self
    }

    /// How often it tries a record before parking it: 20 times by default.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.pace.max_attempts = attempts;
        self
    }

    /// How many records it works on at once: 32 by default.
    pub fn concurrency(mut self, records: usize) -> Self {
        self.concurrency = records;
        self
    }
}

impl<S, R, F, Restored, Identity> Completer<S, F>
where
    S: Service<Request<Full<Bytes>>, Response = Response<R>, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
    R: http_body::Body<Data: Send, Error: Send> + Send + 'static,
    F: Fn(String) -> Restored + Send + Sync + 'static,
    Restored: Future<Output = Option<Identity>> + Send + 'static,
    Identity: Clone + Send + Sync + 'static,
{
    /// Checks the settings, and runs until [`Idempotency::drain`] is called or the task is aborted.
    pub fn spawn(self) -> Result<JoinHandle<()>, InvalidSetting> {
        InvalidSetting::check_duration("every", self.interval)?;
        InvalidSetting::check_duration("idle", self.pace.idle)?;
        InvalidSetting::unless(self.pace.max_attempts > 0, "max_attempts", "must be at least 1")?;
        InvalidSetting::unless(self.concurrency > 0, "concurrency", "must be at least 1")?;
        Ok(tokio::spawn(Arc::new(self).run()))
    }

    async fn run(self: Arc<Self>) {
        let (engine, mut running) = (&self.engine, JoinSet::new());
        while !engine.is_draining() {
            engine.sweep(State::Running).await;
            let mut ids = pin!(engine.records.ids(Selection::Awake(engine.namespace, self.pace.idle)));
            while let Some(id) = ids.next().await.filter(|_| !engine.is_draining()) {
                if running.len() >= self.concurrency {
                    running.join_next().await;
                }
                id.into_iter().for_each(|id| _ = running.spawn(self.clone().visit(id)));
            }
            tokio::time::sleep(self.interval.mul_f64(rand::random_range(0.8..=1.0))).await;
        }
        running.detach_all();
    }

    async fn visit(self: Arc<Self>, id: RecordId) {
        let span = tracing::info_span!("completer", key = id.key());
        if let Err(error) = self.complete(&id).instrument(span).await {
            self.engine.records.report(&error, None, &id);
        }
    }

    async fn complete(&self, id: &RecordId) -> Result<(), StoreError> {
        let Some((attempt, kept)) = self.engine.take_abandoned(id, self.pace).await? else { return Ok(()) };
        let (scope, handoff) = (attempt.owner.scope.clone(), Handoff::new(attempt));
        let status = match request::decode(&kept) {
            Ok(request) => {
                tokio::time::timeout(self.engine.settings.run_limit, self.send(request, scope, &handoff))
                    .await
                    .ok()
                    .flatten()
            }
            Err(error) => {
                self.engine.records.report(&error, Some(&scope), id);
                None
            }
        };
        let Some(attempt) = handoff.take() else { return Ok(()) };
        let ending = match status {
            // Whatever answered may have done the work, with no record of it.
            Some(status) if status.is_success() => Ending::Parked(Parking(
                ParkCause::HandlerFailed,
                "the completer's request was served without the layer".into(),
            )),
            Some(status) => {
                attempt.owner.alert(
                    AlertKind::Misconfigured,
                    &format!("the completer's request got {status} before it reached the layer"),
                );
                Ending::Pending(None)
            }
            None => Ending::Pending(None),
        };
        attempt.settle(&ending, Bytes::new()).await;
        Ok(())
    }

    async fn send(
        &self,
        mut request: Request<Bytes>,
        scope: String,
        handoff: &Handoff,
    ) -> Option<StatusCode> {
        let length = request.body().len();
        request.headers_mut().insert(CONTENT_LENGTH, length.into());
        request.extensions_mut().insert((self.restore)(scope).await?);
        request.extensions_mut().insert(handoff.clone());
        let response = self.router.clone().oneshot(request.map(Full::new)).await.ok()?;
        let (status, mut body) = (response.status(), pin!(response.into_body()));
        while let Some(Ok(_)) = body.frame().await {}
        Some(status)
    }
}

impl<S, F> fmt::Debug for Completer<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completer")
            .field("every", &self.interval)
            .field("pace", &self.pace)
            .finish_non_exhaustive()
    }
}
