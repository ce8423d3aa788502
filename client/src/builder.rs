use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use crate::client::Shared;
use crate::credentials::Signer;
use crate::journal::Journal;
use crate::operation::{Book, check_label};
use crate::retry::Settings;
use crate::telemetry::Telemetry;
use crate::{Attempt, BoxError, Client, Credentials, JournalError, Profile};

/// Why a client could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A setting has a value that cannot work, or that is not safe.
    #[error("bad setting `{setting}`: {reason}")]
    Setting {
        /// The builder's method or argument.
        setting: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// reqwest refused its settings.
    #[error("could not build the HTTP client")]
    Http(#[from] reqwest::Error),
    /// The journal could not be opened.
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl BuildError {
    pub(crate) fn setting(setting: &'static str, reason: impl Display) -> Self {
        Self::Setting { setting, reason: reason.to_string() }
    }
}

type Configure = Box<dyn FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send>;

/// The settings of a [`Client`].
///
/// ```
/// use onceward_client::{Client, MemoryJournal, Profile};
///
/// let builder = Client::builder("https://api.example.com/v1", MemoryJournal::new());
/// let client = builder.account("shop-eu").bearer_auth("token").profile(Profile::stripe()).attempts(5).build()?;
/// # Ok::<(), onceward_client::BuildError>(())
/// ```
#[must_use]
pub struct ClientBuilder {
    base_url: String,
    account: String,
    book: Book,
    profile: Profile,
    retry: Settings,
    headers: Vec<(String, Vec<u8>)>,
    credentials: Vec<Box<dyn Credentials>>,
    http: Vec<Configure>,
    max_request_bytes: usize,
    max_response_bytes: usize,
}

impl ClientBuilder {
    pub(crate) fn new(base_url: &str, journal: Arc<dyn Journal>) -> Self {
        Self {
            base_url: base_url.to_owned(),
            account: "default".to_owned(),
            book: Book::new(journal),
            profile: Profile::default(),
            retry: Settings::default(),
            headers: Vec::new(),
            credentials: Vec::new(),
            http: Vec::new(),
            max_request_bytes: 8 << 20,
            max_response_bytes: 32 << 20,
        }
    }

    /// Labels the account that the credentials stand for; `default` unless set.
    ///
    /// An API keeps keys per account, so an entry resent as another account would be a new payment. Give
    /// each account that shares a journal its own label. The label is stored: it must not be a secret.
    pub fn account(mut self, label: impl Display) -> Self {
        self.account = label.to_string();
        self
    }

    /// Says how the API deduplicates. The default is the `Idempotency-Key` header.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profile = profile;
        self
    }

    /// Sets a header on every request that does not set it itself. Secret ones are never journalled.
    pub fn default_header(mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Sends `Authorization: Bearer …` with every request.
    pub fn bearer_auth(self, token: impl Display) -> Self {
        self.default_header(AUTHORIZATION, format!("Bearer {token}"))
    }

    /// Sends `Authorization: Basic …` with every request.
    pub fn basic_auth(self, username: impl Display, password: impl Display) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{username}:{password}"));
        self.default_header(AUTHORIZATION, format!("Basic {pair}"))
    }

    /// Makes credentials afresh for each attempt. Several run in the order given.
    pub fn credentials(mut self, credentials: impl Credentials) -> Self {
        self.credentials.push(Box::new(credentials));
        self
    }

    /// As [`credentials`](Self::credentials), for a closure that does not wait.
    pub fn sign(self, sign: impl Fn(&mut Attempt) -> Result<(), BoxError> + Send + Sync + 'static) -> Self {
        self.credentials(Signer(sign))
    }

    /// Sets reqwest's TLS, proxy and pool options. Its redirects and retries stay off, whatever is set here.
    pub fn http(
        mut self,
        configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + 'static,
    ) -> Self {
        self.http.push(Box::new(configure));
        self
    }

    /// Encrypts requests, results and payload fingerprints before they reach the journal.
    ///
    /// Entries written before sealing was turned on stay readable.
    #[cfg(feature = "sealing")]
    pub fn seal(mut self, keyring: crate::Keyring) -> Self {
        self.book.keyring = Some(keyring);
        self
    }

    /// The most attempts in one call, the first included; 8 unless set.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.retry.attempts = attempts;
        self
    }

    /// How long one attempt may take, to the last byte of its response; 30 s unless set.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.retry.attempt_timeout = timeout;
        self
    }

    /// How long one call may go on, from its first attempt; 60 s unless set.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.retry.deadline = deadline;
        self
    }

    /// Each wait is random between zero and a ceiling that doubles from `first` to `max`; 100 ms and 10 s
    /// unless set.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.retry.backoff = (first, max);
        self
    }

    /// Replaces the backoff. Each call takes its waits, as they are, from a new iterator, and stops
    /// retrying at its end. `Retry-After`, the attempts, the deadline and the budget still apply.
    pub fn schedule<I>(mut self, schedule: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = Duration, IntoIter: Send + 'static>,
    {
        self.retry.schedule = Some(Box::new(move || Box::new(schedule().into_iter())));
        self
    }

    /// Limits retries, over any ten seconds and all clones, to `per_second` plus `ratio` for each call;
    /// 10 and 0.2 unless set. A ratio below 1 is rounded down to one retry in a whole number of calls.
    pub fn retry_budget(mut self, per_second: u32, ratio: f32) -> Self {
        self.retry.budget = (per_second, ratio);
        self
    }

    /// How long after its first send a request may be sent again. It must be shorter than the profile's
    /// window. Unless set it is 23 h, or 23/24 of a window below a day.
    pub fn retry_horizon(mut self, horizon: Duration) -> Self {
        self.retry.horizon = Some(horizon);
        self
    }

    /// The largest request body, streams and multipart included; 8 MiB unless set.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.max_request_bytes = bytes;
        self
    }

    /// The largest response body; 32 MiB unless set.
    pub fn max_response_bytes(mut self, bytes: usize) -> Self {
        self.max_response_bytes = bytes;
        self
    }

    /// Checks the settings and makes the client.
    pub fn build(mut self) -> Result<Client, BuildError> {
        let base = parse_base(&self.base_url).map_err(|why| BuildError::setting("base_url", why))?;
        check_label(&self.account).map_err(|why| BuildError::setting("account", why))?;
        self.profile.check().map_err(|why| BuildError::setting("profile", why))?;
        let default_headers =
            self.default_headers().map_err(|why| BuildError::setting("default_header", why))?;
        for (setting, bytes) in
            [("max_request_bytes", self.max_request_bytes), ("max_response_bytes", self.max_response_bytes)]
        {
            if !(1..=512 << 20).contains(&bytes) {
                return Err(BuildError::setting(setting, "must be from 1 byte to 512 MiB"));
            }
        }
        let policy = self.retry.check(self.profile.window)?;
        // A connect that times out by itself proves that nothing was sent. The attempt's timeout does not.
        let connect_timeout = (policy.attempt_timeout.min(policy.deadline) / 2).min(Duration::from_secs(10));
        let http = reqwest::Client::builder().connect_timeout(connect_timeout);
        let http = self.http.into_iter().fold(http, |http, configure| configure(http));
        let http = http.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never()).build()?;
        self.book.owner = format!("{} {}", base.as_str().trim_end_matches('/'), self.account).into();
        Ok(Client(Arc::new(Shared {
            telemetry: Telemetry::start(&base, &self.book, policy.deadline),
            base,
            http,
            default_headers,
            credentials: self.credentials,
            profile: self.profile,
            policy,
            max_request_bytes: self.max_request_bytes,
            max_response_bytes: self.max_response_bytes,
            book: self.book,
        })))
    }

    fn default_headers(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
            if self.profile.placement.header() == Some(&name) {
                return Err(format!("`{name}` holds the key, and each operation needs its own"));
            }
            let value = HeaderValue::from_bytes(value.trim_ascii())
                .map_err(|_| format!("the value of `{name}` holds a control character"))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

fn parse_base(text: &str) -> Result<Url, BoxError> {
    let url = Url::parse(text)?;
    if !matches!(url.scheme(), "http" | "https") {
        Err("must start with http:// or https://".into())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("is journalled, so it must not hold credentials: use `basic_auth`".into())
    } else if url.query().is_some() || url.fragment().is_some() {
        Err("must not have a query or a fragment".into())
    } else if url.as_str().len() > 1024 {
        Err("is longer than 1,024 bytes".into())
    } else {
        Ok(url)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("account", &self.account).finish_non_exhaustive()
    }
}
