use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::Url;

use crate::BoxError;

/// Makes credentials or a signature afresh for each attempt. Nothing that it adds is journalled.
///
/// For a closure that does not wait, use [`ClientBuilder::sign`](crate::ClientBuilder::sign).
#[async_trait]
pub trait Credentials: Send + Sync + 'static {
    /// Adds them to the attempt. After an error the attempt is not sent, and is tried again later.
    async fn apply(&self, attempt: &mut Attempt) -> Result<(), BoxError>;
}

pub(crate) struct Signer<F>(pub(crate) F);

#[async_trait]
impl<F> Credentials for Signer<F>
where
    F: Fn(&mut Attempt) -> Result<(), BoxError> + Send + Sync + 'static,
{
    async fn apply(&self, attempt: &mut Attempt) -> Result<(), BoxError> {
        self.0(attempt)
    }
}

/// A request that is about to be sent, key and all. Credentials can be added to it, and nothing changed.
pub struct Attempt {
    pub(crate) request: reqwest::Request,
    pub(crate) key_header: Option<HeaderName>,
    pub(crate) rejected: bool,
}

impl Attempt {
    /// The method.
    pub fn method(&self) -> &Method {
        self.request.method()
    }

    /// The URL.
    pub fn url(&self) -> &Url {
        self.request.url()
    }

    /// The headers so far.
    pub fn headers(&self) -> &HeaderMap {
        self.request.headers()
    }

    /// The exact bytes of the body.
    pub fn body(&self) -> &[u8] {
        self.request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default()
    }

    /// Whether the last attempt was answered 401, so that a cached token should be renewed.
    pub fn was_rejected(&self) -> bool {
        self.rejected
    }

    /// Sets a header. The key's header is refused.
    pub fn header(&mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Result<(), BoxError> {
        let name = HeaderName::try_from(name.as_ref())?;
        if self.key_header.as_ref() == Some(&name) {
            return Err(format!("credentials may not change `{name}`, which holds the key").into());
        }
        let mut value = HeaderValue::from_bytes(value.as_ref())?;
        value.set_sensitive(true);
        self.request.headers_mut().insert(name, value);
        Ok(())
    }

    /// Sets `Authorization: Bearer …`.
    pub fn bearer_auth(&mut self, token: impl std::fmt::Display) -> Result<(), BoxError> {
        self.header(AUTHORIZATION, format!("Bearer {token}"))
    }

    /// Adds a query parameter, for an API that wants its credential in the URL.
    pub fn query(&mut self, name: &str, value: &str) {
        self.request.url_mut().query_pairs_mut().append_pair(name, value);
    }
}

/// Whether a header is kept out of the journal: it is marked sensitive, or named as credentials are.
pub(crate) fn is_secret(name: &HeaderName, value: &HeaderValue) -> bool {
    const WORDS: [&str; 10] =
        ["auth", "cookie", "key", "token", "secret", "signature", "password", "credential", "session", "jwt"];
    value.is_sensitive()
        || name != http::header::CONTENT_TYPE && WORDS.iter().any(|word| name.as_str().contains(word))
}

/// The name of a query parameter in lower case, if it is a credential's. The list is short, because in a
/// query a `token` or a `key` is as often a card's or a page's.
pub(crate) fn secret_parameter(pair: &str) -> Option<HeaderName> {
    const ENDINGS: [&str; 6] = ["accesstoken", "authtoken", "apikey", "secretkey", "secret", "password"];
    let (name, _) = form_urlencoded::parse(pair.as_bytes()).next()?;
    let letters = name.to_ascii_lowercase().replace(['_', '-'], "");
    ENDINGS.iter().any(|it| letters.ends_with(it)).then(|| HeaderName::try_from(&*name).ok())?
}

/// Whether the query has a parameter of this name, in any case.
pub(crate) fn has_parameter(url: &Url, name: &HeaderName) -> bool {
    url.query_pairs().any(|(it, _)| it.eq_ignore_ascii_case(name.as_str()))
}
