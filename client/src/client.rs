use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, Method};
use reqwest::Url;

use crate::journal::Journal;
use crate::operation::Book;
use crate::retry::Policy;
use crate::telemetry::Telemetry;
use crate::{ClientBuilder, Credentials, Error, Profile, RequestBuilder};

/// A client for one API and one account. Clones share connections, the journal and the retry budget.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) base: Url,
    /// Follows no redirect and makes no retry of its own.
    pub(crate) http: reqwest::Client,
    pub(crate) default_headers: HeaderMap,
    pub(crate) credentials: Vec<Box<dyn Credentials>>,
    pub(crate) profile: Profile,
    pub(crate) policy: Policy,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_response_bytes: usize,
    pub(crate) book: Book,
    pub(crate) telemetry: Telemetry,
}

impl Client {
    /// Makes a client with default settings and an SQLite journal at `path`, which is created if need be.
    #[cfg(feature = "sqlite")]
    pub async fn open(
        base_url: impl AsRef<str>,
        path: impl AsRef<std::path::Path>,
    ) -> Result<Self, crate::BuildError> {
        Self::builder(base_url, crate::SqliteJournal::open(path).await?).build()
    }

    /// Starts a client with settings of your own. Paths are appended to `base_url`.
    pub fn builder(base_url: impl AsRef<str>, journal: impl Journal) -> ClientBuilder {
        ClientBuilder::new(base_url.as_ref(), Arc::new(journal))
    }

    /// Starts a read, which is retried without a key or an entry.
    pub fn get(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// Starts a `HEAD` request, which is a read.
    pub fn head(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::HEAD, path)
    }

    /// Starts a `POST` request.
    pub fn post(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Starts a `PUT` request.
    pub fn put(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::PUT, path)
    }

    /// Starts a `PATCH` request.
    pub fn patch(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::PATCH, path)
    }

    /// Starts a `DELETE` request.
    pub fn delete(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::DELETE, path)
    }

    /// Starts a request to a path under the base URL, or to a whole URL of the same origin.
    pub fn request(&self, method: Method, path: impl AsRef<str>) -> RequestBuilder {
        RequestBuilder::new(self.clone(), self.url(path.as_ref()).map(|url| self.0.http.request(method, url)))
    }

    fn url(&self, path: &str) -> Result<Url, Error> {
        let whole = path.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));

        match path {
            "" => Ok(self.0.base.clone()),
            _ if whole => Url::parse(path),
            _ if path.starts_with('?') => self.0.base.join(path),
            // Spares the host a second parse.
            _ if path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte)) => {
                let mut url = self.0.base.clone();
                url.set_path(&under(self.0.base.path(), path));
                Ok(url)
            }
            _ => Url::parse(&under(self.0.base.as_str(), path)),
        }
        .map_err(Error::invalid)
    }
}

fn under(base: &str, path: &str) -> String {
    [base.trim_end_matches('/'), path.strip_prefix('/').unwrap_or(path)].join("/")
}

impl Shared {
    pub(crate) fn serves(&self, url: &Url) -> bool {
        (url.scheme(), url.host(), url.port()) == (self.base.scheme(), self.base.host(), self.base.port())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("base_url", &self.0.base.as_str()).finish_non_exhaustive()
    }
}
