use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderName, Method, StatusCode, header};

use super::KeySource;
use crate::InvalidSetting;
use crate::format::Terms;

const HOUR: Duration = Duration::from_secs(3600);
const CREDENTIALS: [HeaderName; 3] = [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE];

type Predicate = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;
type Identify = Arc<dyn Fn(&Parts, &[u8]) -> Vec<u8> + Send + Sync>;

/// What a route promises, and how it reads a request.
///
/// ```
/// use http::StatusCode;
/// use onceward_server::{KeySource, Policy};
///
/// // One refund per payment, for ever, whatever key the caller sends.
/// let refunds = Policy::plain()
///     .key(KeySource::entity(|request, _body| Some(request.uri.path().to_owned())))
///     .not_done([StatusCode::UNPROCESSABLE_ENTITY]);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Policy {
    pub(super) key: KeySource,
    required: Option<Predicate>,
    pub(super) recipe: Recipe,
    pub(super) fingerprint_headers: Vec<HeaderName>,
    pub(super) kept_headers: Vec<HeaderName>,
    pub(super) not_done: Vec<StatusCode>,
    pub(super) only_success_is_final: bool,
    pub(super) patience: Duration,
    pub(super) max_request_bytes: usize,
    pub(super) max_response_bytes: usize,
    pub(super) terms: Terms,
}

#[derive(Clone)]
pub(super) enum Recipe {
    Canonical,
    Exact,
    Custom(Identify),
}

impl Policy {
    /// At most once. Every response is stored and replayed, and an attempt that gives none parks its record.
    pub fn plain() -> Self {
        Self {
            key: KeySource::default(),
            required: None,
            recipe: Recipe::Canonical,
            fingerprint_headers: Vec::new(),
            kept_headers: Vec::new(),
            not_done: Vec::new(),
            only_success_is_final: false,
            patience: Duration::ZERO,
            max_request_bytes: 8 << 20,
            max_response_bytes: 8 << 20,
            terms: Terms {
                resumable: false,
                one_off: false,
                observed: false,
                entity: false,
                completable: false,
                retention: 72 * HOUR,
                retry_window: 23 * HOUR,
            },
        }
    }

    /// Exactly once. Declares that running the handler again is safe, normally because it is written as steps.
    ///
    /// A 408, 429 or 5xx, a panic or a crash leaves the record pending, and the next attempt takes it over.
    pub fn resumable() -> Self {
        let mut policy = Self::plain();
        (policy.terms.resumable, policy.terms.completable) = (true, true);
        policy
    }

    /// A resumable route for webhooks. The event's id, from `webhook-id`, is its whole identity, and only a 2xx
    /// is replayed. It resumes for 7 days and is remembered for 30. Check signatures outside the layer.
    ///
    /// The path does not count, so endpoints that each need the same event must have different scopes.
    pub fn webhook() -> Self {
        let policy = Self::resumable()
            .key(KeySource::header(HeaderName::from_static("webhook-id")))
            .fingerprint_with(|_, _| [])
            .key_required_when(|_| true)
            .retry_window(Terms::REDELIVERED.retry_window)
            .retention(Terms::REDELIVERED.retention);
        Self { only_success_is_final: true, ..policy }
    }

    /// Where the key comes from: `Idempotency-Key` by default.
    pub fn key(mut self, source: KeySource) -> Self {
        self.terms.entity = source.is_entity();
        self.key = source;
        self
    }

    /// Protects nothing: counts what the layer would have refused or replayed, and changes no answer.
    ///
    /// Every request runs, duplicates too, and steps run under a one-off key. Of a response only the status is kept.
    /// The counts are in `onceward_observed_requests_total`.
    pub fn observe_only(mut self) -> Self {
        self.terms.observed = true;
        self
    }

    /// Lets requests without a key through. On a resumable route their steps run under a one-off key, and what
    /// does not finish parks.
    pub fn key_optional(self) -> Self {
        self.key_required_when(|_| false)
    }

    /// Says which requests must have a key. By default every method must but PUT and DELETE.
    pub fn key_required_when(mut self, required: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.required = Some(Arc::new(required));
        self
    }

    /// Makes these headers part of the fingerprint. None is by default.
    pub fn fingerprint_headers(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        self.fingerprint_headers.extend(names);
        self.fingerprint_headers.sort_unstable_by(|a, b| a.as_str().cmp(b.as_str()));
        self.fingerprint_headers.dedup();
        self
    }

    /// Compares the query and the body byte for byte, so that another spelling is another request.
    pub fn fingerprint_exact_bytes(mut self) -> Self {
        self.recipe = Recipe::Exact;
        self
    }

    /// Compares requests by what `identify` gives for their head and body, and by nothing else: not even the path.
    pub fn fingerprint_with<T>(
        mut self,
        identify: impl Fn(&Parts, &[u8]) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Into<Vec<u8>>,
    {
        self.recipe = Recipe::Custom(Arc::new(move |request, body| identify(request, body).into()));
        self
    }

    /// Declares that the handler answers with these statuses only when it has done nothing. They release the key.
    pub fn not_done(mut self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        self.not_done.extend(statuses);
        self
    }

    /// How long a finished record is kept, at least: 72 hours by default.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.terms.retention = retention;
        self
    }

    /// How long after its first attempt a record can be resumed: 23 hours by default. Then it parks.
    pub fn retry_window(mut self, window: Duration) -> Self {
        self.terms.retry_window = window;
        self
    }

    /// Holds a duplicate for up to this long, to give it the first request's result instead of a 409.
    pub fn wait_for_result(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Keeps these headers for the completer, beside the key's, the body's and those in the fingerprint.
    pub fn keep_headers(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        self.kept_headers.extend(names);
        self
    }

    /// Keeps neither query, headers nor body, for a request that may not be stored. Only the caller can then resume it.
    pub fn keep_no_request(mut self) -> Self {
        self.terms.completable = false;
        self
    }

    /// The largest request body: 8 MiB by default. A larger one is refused.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.max_request_bytes = bytes;
        self
    }

    /// The largest response body that is stored: 8 MiB by default. A larger one reaches only the first caller.
    pub fn max_response_bytes(mut self, bytes: usize) -> Self {
        self.max_response_bytes = bytes;
        self
    }

    pub(crate) fn checked(self) -> Result<Self, InvalidSetting> {
        InvalidSetting::check_duration("retention", self.terms.retention)?;
        InvalidSetting::check_duration("retry_window", self.terms.retry_window)?;
        InvalidSetting::unless(self.patience <= HOUR, "wait_for_result", "must be at most an hour")?;
        for (setting, bytes) in
            [("max_request_bytes", self.max_request_bytes), ("max_response_bytes", self.max_response_bytes)]
        {
            InvalidSetting::unless(
                (1..=256 << 20).contains(&bytes),
                setting,
                "must be between a byte and 256 MiB",
            )?;
        }
        for (setting, names) in
            [("keep_headers", &self.kept_headers), ("fingerprint_headers", &self.fingerprint_headers)]
        {
            let is_safe = !names.iter().any(|name| CREDENTIALS.contains(name));
            InvalidSetting::unless(
                is_safe,
                setting,
                "credentials change between attempts, and must not be stored",
            )?;
        }
        let is_custom = matches!(self.recipe, Recipe::Custom(_));
        InvalidSetting::unless(
            !is_custom || self.fingerprint_headers.is_empty(),
            "fingerprint_headers",
            "has no effect beside fingerprint_with",
        )?;
        InvalidSetting::unless(
            !self.not_done.iter().any(StatusCode::is_success),
            "not_done",
            "a 2xx tells callers that the work was done",
        )?;
        self.key.check()?;
        Ok(self)
    }

    pub(super) fn requires_key(&self, request: &Parts) -> bool {
        match &self.required {
            Some(required) => required(request),
            None => !matches!(request.method, Method::PUT | Method::DELETE),
        }
    }

    pub(super) fn keeps(&self, name: &HeaderName) -> bool {
        [header::CONTENT_TYPE, header::CONTENT_ENCODING].contains(name)
            || self.key.is_header(name)
            || self.fingerprint_headers.contains(name)
            || self.kept_headers.contains(name)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("key", &self.key).field("terms", &self.terms).finish_non_exhaustive()
    }
}
