//! How an API deduplicates: where the key goes, how long it is honoured, and what its answers prove.

mod placement;
mod providers;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method};
use onceward_protocol::{Key, header};
pub(crate) use placement::Placement;
pub use table::Verdict;

use crate::Response;

const ULID_LEN: usize = 26;

type Classify = dyn Fn(&Response) -> Option<Verdict> + Send + Sync;

/// How one API deduplicates. The default is the `Idempotency-Key` header, honoured for 72 hours.
///
/// Start from a provider's, such as [`stripe`](Self::stripe), or write your own:
///
/// ```
/// use std::time::Duration;
/// use onceward_client::{Profile, Verdict};
///
/// let bank = Profile::header("X-Request-Id", Duration::from_secs(48 * 3600))
///     .max_key_len(64)
///     .classify(|response| (response.status() == 423).then_some(Verdict::InProgress));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Profile {
    pub(crate) placement: Placement,
    /// `None` if the API does not deduplicate.
    pub(crate) window: Option<Duration>,
    pub(crate) min_wait: Duration,
    max_key_len: usize,
    ignored_on: Vec<Method>,
    /// The latest is asked first.
    classifiers: Vec<Arc<Classify>>,
    /// Reported when the client is built.
    fault: Option<String>,
}

impl Default for Profile {
    fn default() -> Self {
        Self::header(header::KEY, Duration::from_hours(72))
    }
}

impl Profile {
    /// The key goes in a header, and the API remembers it for at least `window`.
    pub fn header(name: impl AsRef<str>, window: Duration) -> Self {
        let name = name.as_ref();
        match HeaderName::try_from(name) {
            Ok(name) => Self::new(Placement::Header(name), Some(window)),
            Err(_) => {
                Self { fault: Some(format!("{name:?} is not a header name")), ..Self::no_deduplication() }
            }
        }
    }

    /// The key is a top-level member of the JSON body, and the API remembers it for at least `window`.
    ///
    /// A request whose body is not a JSON object has no place for a key, and is never resent.
    pub fn json_member(name: impl Into<String>, window: Duration) -> Self {
        Self::new(Placement::JsonMember(name.into()), Some(window))
    }

    /// For an API without keys. Only a failure to connect is retried, and an entry left by a crash is
    /// never resent: it waits to be [resolved](crate::Client::resolve). A name still means once.
    pub fn no_deduplication() -> Self {
        Self::new(Placement::Nowhere, None)
    }

    fn new(placement: Placement, window: Option<Duration>) -> Self {
        let (min_wait, ignored_on, classifiers) = (Duration::ZERO, Vec::new(), Vec::new());
        Self { placement, window, min_wait, max_key_len: Key::MAX_LEN, ignored_on, classifiers, fault: None }
    }

    /// Changes how long the API remembers a key. An API that does not deduplicate still has no window.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = self.window.and(Some(window));
        self
    }

    /// Waits at least this long before a key is sent again.
    pub fn min_wait(mut self, wait: Duration) -> Self {
        self.min_wait = wait.min(crate::retry::LONGEST);
        self
    }

    /// Refuses a caller's own key that is longer than this.
    pub fn max_key_len(mut self, characters: usize) -> Self {
        self.max_key_len = characters;
        self
    }

    /// Says that the API ignores the key on this method. Such requests carry none, and are never resent.
    pub fn ignored_on(mut self, method: Method) -> Self {
        self.ignored_on.push(method);
        self
    }

    /// Says what an answer proves. Where `classify` gives `None`, earlier rules and then the table decide.
    pub fn classify(
        mut self,
        classify: impl Fn(&Response) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.classifiers.push(Arc::new(classify));
        self
    }

    /// What `response` proves under this profile.
    pub fn verdict(&self, response: &Response) -> Verdict {
        let own = self.classifiers.iter().rev().find_map(|classify| classify(response));
        own.unwrap_or_else(|| table::verdict(response))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        match &self.fault {
            Some(fault) => Err(fault.clone()),
            None if self.window.is_some_and(|it| it < Duration::from_secs(1)) => {
                Err("its window is below a second".to_owned())
            }
            None if self.max_key_len < ULID_LEN => {
                Err(format!("`max_key_len` is below the {ULID_LEN} characters of a generated key"))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("placement", &self.placement)
            .field("window", &self.window)
            .field("max_key_len", &self.max_key_len)
            .finish_non_exhaustive()
    }
}
