//! The handle that users hold, and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;

use crate::engine::{Engine, Hook, Settings};
use crate::format::Seal;
use crate::layer::{Front, Render};
use crate::store::Store;
use crate::{Alert, IdempotencyLayer, InvalidSetting, Policy, Problem, Scope};

/// One service's idempotency: its store, its scope and its workers. Clones share them.
///
/// The store is not part of the type, so tests can swap it without a change elsewhere.
///
/// ```
/// use axum::{Router, routing::post};
/// use onceward_server::{Idempotency, MemoryStore, Scope};
///
/// #[derive(Clone)]
/// struct User { id: u64 }
///
/// let idempotency = Idempotency::new(MemoryStore::new(), Scope::from_extension(|user: &User| user.id));
/// let app: Router = Router::new().route("/charges", post(async || "charged")).layer(idempotency.layer());
/// ```
#[derive(Clone)]
pub struct Idempotency {
    pub(crate) front: Front,
}

/// Settings for an [`Idempotency`]. What differs between routes is in [`Policy`].
#[must_use]
pub struct Builder {
    store: Arc<dyn Store>,
    seal: Seal,
    scope: Scope,
    settings: Settings,
    hook: Option<Hook>,
    render: Option<Render>,
}

impl Idempotency {
    /// Uses the default settings.
    pub fn new(store: impl Store, scope: Scope) -> Self {
        Self::builder(store, scope).finish()
    }

    /// Starts from the default settings.
    pub fn builder(store: impl Store, scope: Scope) -> Builder {
        let settings = Settings {
            namespace: "default".into(),
            lease: Duration::from_secs(30),
            run_limit: Duration::from_secs(600),
            store_timeout: Duration::from_secs(5),
            reaper_interval: Some(Duration::from_secs(5)),
            reminder_interval: Duration::from_secs(3600),
        };
        Builder { store: Arc::new(store), seal: Seal::default(), scope, settings, hook: None, render: None }
    }

    /// A layer for [plain](Policy::plain) routes, which run at most once.
    pub fn layer(&self) -> IdempotencyLayer {
        IdempotencyLayer::new(self.front.clone(), Policy::plain())
    }

    /// A layer for routes with this policy.
    pub fn layer_with(&self, policy: Policy) -> Result<IdempotencyLayer, InvalidSetting> {
        Ok(IdempotencyLayer::new(self.front.clone(), policy.checked()?))
    }

    /// Stops the workers, answers every key `store-unavailable`, and waits until every running handler is settled.
    ///
    /// Call it once the server has stopped, since handlers outlive their connections. It may take as long as the
    /// run limit, so bound it by the time that the process has left.
    pub async fn drain(&self) {
        self.engine().drain().await;
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.front.engine
    }
}

impl Builder {
    /// Keeps this service's records apart from those of others that share the store. The default is `default`.
    ///
    /// Changing it forgets every key.
    pub fn namespace(mut self, name: impl Into<String>) -> Self {
        self.settings.namespace = name.into();
        self
    }

    /// How long a claim outlives the process that holds it: 30 s by default. It is renewed while the handler runs.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// When a handler that hangs is cancelled: after 10 minutes by default.
    pub fn run_limit(mut self, limit: Duration) -> Self {
        self.settings.run_limit = limit;
        self
    }

    /// How long a call to the store may take, and a response's last byte may wait for it: 5 s by default.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.settings.store_timeout = timeout;
        self
    }

    /// How often the reaper looks for expired and abandoned records: every 5 s by default.
    pub fn reaper_interval(mut self, interval: Duration) -> Self {
        self.settings.reaper_interval = Some(interval);
        self
    }

    /// How often the reaper raises [`StillParked`](crate::AlertKind::StillParked) for each record that has been
    /// parked at least this long: every hour by default.
    pub fn reminder_interval(mut self, interval: Duration) -> Self {
        self.settings.reminder_interval = interval;
        self
    }

    /// Runs no reaper here. Some other process with this store and namespace must run one.
    pub fn without_reaper(mut self) -> Self {
        self.settings.reaper_interval = None;
        self
    }

    /// Calls `hook` for each alert, in order, on a thread of its own. It may block, or spawn a task.
    ///
    /// An alert is lost if the process dies first. Only a parked record is sure to be announced again.
    pub fn on_alert(mut self, hook: impl FnMut(Alert) + Send + 'static) -> Self {
        self.hook = Some(Box::new(hook));
        self
    }

    /// Renders the layer's own answers in the API's error format. The protocol's headers are added afterwards.
    pub fn render_problems(
        mut self,
        render: impl Fn(&Problem) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        self.render = Some(Arc::new(render));
        self
    }

    /// Encrypts fingerprints, scopes, kept requests, steps and responses before they reach the store.
    ///
    /// Keys, states and times stay readable. Records from before sealing was turned on still open. One that this
    /// node's keys cannot open raises an alert and is answered `store-unavailable`; it is never run again.
    ///
    /// ```
    /// # use onceward_server::*;
    /// # let (store, scope, old_key, new_key) = (MemoryStore::new(), Scope::global(), [1; 32], [2; 32]);
    /// let keys = Keyring::new(2, new_key).also_open(1, old_key)?;
    /// let idempotency = Idempotency::builder(store, scope).seal(keys).build()?;
    /// # Ok::<(), tower::BoxError>(())
    /// ```
    #[cfg(feature = "sealing")]
    pub fn seal(mut self, keys: crate::Keyring) -> Self {
        self.seal = Seal(Some(keys));
        self
    }

    /// Checks the settings, and starts the workers.
    pub fn build(self) -> Result<Idempotency, InvalidSetting> {
        let Settings { namespace, lease, run_limit, store_timeout, reaper_interval, reminder_interval } =
            &self.settings;
        InvalidSetting::unless(!namespace.trim().is_empty(), "namespace", "must not be blank")?;
        InvalidSetting::check_duration("lease", *lease)?;
        InvalidSetting::unless(
            *lease >= Duration::from_millis(50),
            "lease",
            "must be at least 50 ms, or it cannot be renewed",
        )?;
        InvalidSetting::check_duration("run_limit", *run_limit)?;
        InvalidSetting::check_duration("store_timeout", *store_timeout)?;
        InvalidSetting::check_duration("reminder_interval", *reminder_interval)?;
        reaper_interval
            .map_or(Ok(()), |interval| InvalidSetting::check_duration("reaper_interval", interval))?;
        Ok(self.finish())
    }

    fn finish(self) -> Idempotency {
        let engine = Engine::new(self.store, self.seal, self.settings, self.hook);
        Idempotency { front: Front { engine, scope: self.scope, render: self.render } }
    }
}

impl fmt::Debug for Idempotency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Idempotency").field(&self.engine().settings).finish()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.settings).finish()
    }
}
