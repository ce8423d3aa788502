use std::fmt::{self, Display};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use onceward_protocol::Key;
use serde::Serialize;

use super::Draft;
use crate::{Client, Error, Response};

/// A request in the making. Its methods are reqwest's, plus [`operation`](Self::operation) and
/// [`key`](Self::key).
#[must_use = "nothing happens until `send` is awaited"]
pub struct RequestBuilder {
    client: Client,
    inner: Result<reqwest::RequestBuilder, Error>,
    name: Option<String>,
    key: Option<String>,
}

impl RequestBuilder {
    pub(crate) fn new(client: Client, inner: Result<reqwest::RequestBuilder, Error>) -> Self {
        Self { client, inner, name: None, key: None }
    }

    /// Names the operation, so that it happens once however often this code runs.
    ///
    /// Repeating a finished name returns its result without sending. Repeating an unfinished one resumes it
    /// under its first key. Repeating it with another method, URL or body is [`Error::NameReused`].
    /// A name is 1 to 255 bytes with no white space around it, and is stored in the clear.
    pub fn operation(mut self, name: impl Display) -> Self {
        self.name = Some(name.to_string());
        self
    }

    /// Uses your own key in place of a fresh ULID. So does setting the key's header or JSON member yourself.
    ///
    /// Once an unnamed operation ends, the journal forgets its key. A later `NotDone` under that key speaks
    /// only of the later call.
    pub fn key(mut self, key: impl Display) -> Self {
        self.key = Some(key.to_string());
        self
    }

    /// Adds a header. One that is marked sensitive, or named as credentials are, is not journalled.
    pub fn header<K, V>(self, name: K, value: V) -> Self
    where
        HeaderName: TryFrom<K, Error: Into<http::Error>>,
        HeaderValue: TryFrom<V, Error: Into<http::Error>>,
    {
        self.map(|inner| inner.header(name, value))
    }

    /// Sets several headers.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.map(|inner| inner.headers(headers))
    }

    /// Sets `Authorization: Bearer …` for this call. [`Client::resume`] can use only the client's own.
    pub fn bearer_auth(self, token: impl Display) -> Self {
        self.map(|inner| inner.bearer_auth(token))
    }

    /// Sets `Authorization: Basic …` for this call. [`Client::resume`] can use only the client's own.
    pub fn basic_auth(self, username: impl Display, password: Option<impl Display>) -> Self {
        self.map(|inner| inner.basic_auth(username, password))
    }

    /// Adds query parameters. They are journalled, unless named as credentials are (`api_key`, `access_token`).
    /// Add any other secret one with [`Attempt::query`](crate::Attempt::query).
    pub fn query(self, query: &(impl Serialize + ?Sized)) -> Self {
        self.map(|inner| inner.query(query))
    }

    /// Sends `json` as the body.
    pub fn json(self, json: &(impl Serialize + ?Sized)) -> Self {
        self.map(|inner| inner.json(json))
    }

    /// Sends `form` as a URL-encoded body.
    pub fn form(self, form: &(impl Serialize + ?Sized)) -> Self {
        self.map(|inner| inner.form(form))
    }

    /// Sends a multipart body, which is buffered first.
    pub fn multipart(self, form: reqwest::multipart::Form) -> Self {
        self.map(|inner| inner.multipart(form))
    }

    /// Sends bytes, text, a file or a stream. The last two are buffered first.
    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        self.map(|inner| inner.body(body))
    }

    /// Replaces the client's [`deadline`](crate::ClientBuilder::deadline) for this call, retries included.
    pub fn timeout(self, deadline: Duration) -> Self {
        self.map(|inner| inner.timeout(deadline))
    }

    /// Journals the request, then sends it until it has a final response or the retries run out.
    ///
    /// `Ok` is the API's last word, whatever its status: a decline is a result too.
    ///
    /// Dropping the future leaves the outcome unknown, as a crash does. The entry stays in the journal, and
    /// [`Client::resume`] or a repeat of its name finishes it.
    pub async fn send(self) -> Result<Response, Error> {
        let (client, draft) = self.finish()?;
        client.0.send(draft, &client.0.http).await
    }

    pub(crate) fn finish(self) -> Result<(Client, Draft), Error> {
        let request = self.inner?.build().map_err(|error| Error::invalid(error.without_url()))?;
        let key = self.key.map(Key::new).transpose().map_err(Error::invalid)?;
        Ok((self.client, Draft { request, name: self.name, key }))
    }

    fn map(mut self, change: impl FnOnce(reqwest::RequestBuilder) -> reqwest::RequestBuilder) -> Self {
        self.inner = self.inner.map(change);
        self
    }
}

impl fmt::Debug for RequestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBuilder").field("operation", &self.name).finish_non_exhaustive()
    }
}
