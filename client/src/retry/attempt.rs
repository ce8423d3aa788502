//! One attempt: credentials, the exchange, safe redirects, and the whole body.

use std::borrow::Cow;
use std::pin::pin;

use http::header::LOCATION;
use http::{HeaderMap, HeaderName, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use onceward_protocol::header;
use reqwest::Url;
use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::client::Shared;
use crate::credentials::has_parameter;
use crate::{Attempt, Cause, Response, Verdict};

const MAX_REDIRECTS: usize = 5;

/// What carries a request. Only [`Cause::Connect`] may claim that nothing was sent.
pub(crate) trait Transport: Send {
    fn exchange(
        &mut self,
        request: reqwest::Request,
    ) -> impl Future<Output = Result<reqwest::Response, Cause>> + Send;
}

impl Transport for &reqwest::Client {
    async fn exchange(&mut self, request: reqwest::Request) -> Result<reqwest::Response, Cause> {
        self.execute(request).await.map_err(Cause::of)
    }
}

impl Cause {
    /// The URL is dropped, because its query may hold a credential.
    pub(crate) fn of(error: reqwest::Error) -> Self {
        let cause = if error.is_connect() { Self::Connect } else { Self::Lost };
        cause(error.without_url().into())
    }
}

/// A 401 is retried once, and only with credentials that differ from those it refused.
#[derive(Default)]
pub(super) struct Unauthorized {
    last_sent: Option<(Url, HeaderMap)>,
    renewing: bool,
    renewed: bool,
}

impl Unauthorized {
    pub(super) fn renew(&mut self, client: &Shared) -> bool {
        self.renewing = !self.renewed && !client.credentials.is_empty();
        self.renewed = true;
        self.renewing
    }

    fn is_fresh(&mut self, request: &reqwest::Request) -> bool {
        let mut headers = request.headers().clone();
        headers.remove(header::AGE);
        let before = self.last_sent.replace((request.url().clone(), headers));
        !std::mem::take(&mut self.renewing) || before != self.last_sent
    }
}

type Answer = Result<(Verdict, Response), Cause>;

impl<T: Transport> Call<'_, T> {
    /// The outer error says why the request may not be sent at all.
    pub(super) async fn attempt(&mut self) -> Result<Answer, Cause> {
        let until = self.deadline().min(Instant::now() + self.client.policy.attempt_timeout);
        let (mut url, mut redirects) = (Cow::Borrowed(&self.request.url), 0);
        loop {
            self.check_horizon()?;
            let mut attempt = self.assemble(Url::clone(&url));
            if !self.client.credentials.is_empty() {
                if let Err(cause) = authorize(self.client, &mut attempt, until).await {
                    return Ok(Err(cause));
                }
                if !self.unauthorized.is_fresh(&attempt.request) {
                    return Err(Cause::Answered(StatusCode::UNAUTHORIZED));
                }
                self.check_horizon()?;
            }
            self.check_credentials(&attempt)?;
            let reply =
                timeout_at(until, pin!(self.exchange(attempt.request))).await.unwrap_or(Err(Cause::TimedOut));
            self.history.sent |= !matches!(reply, Err(Cause::Connect(_)));
            let response = match reply {
                Ok(response) => response,
                Err(cause) => return Ok(Err(cause)),
            };
            let verdict = self.client.profile.verdict(&response);
            match self.redirect(&url, &verdict, &response) {
                Some(target) if redirects < MAX_REDIRECTS => {
                    (url, redirects) = (Cow::Owned(target), redirects + 1)
                }
                _ => return Ok(Ok((verdict, response))),
            }
        }
    }

    pub(super) fn check_horizon(&self) -> Result<(), Cause> {
        match self.horizon() {
            _ if !self.history.sent => Ok(()),
            horizon if horizon.is_zero() => Err(Cause::NotDeduplicated),
            horizon if self.age() >= horizon => Err(Cause::PastHorizon),
            _ if self.age_is_unknown => Err(Cause::ClockSetBack),
            _ => Ok(()),
        }
    }

    fn check_credentials(&self, attempt: &Attempt) -> Result<(), Cause> {
        let absent =
            |it: &&HeaderName| !attempt.headers().contains_key(*it) && !has_parameter(attempt.url(), it);
        if let Some(name) = self.request.withheld.iter().find(absent) {
            return Err(Cause::MissingCredential(name.clone()));
        }
        let overridden = self.request.overridden.iter().find(|it| !self.volatile.own.contains(it));
        overridden.map_or(Ok(()), |name| Err(Cause::OwnCredential(name.clone())))
    }

    fn assemble(&self, url: Url) -> Attempt {
        let (mut headers, mut body) = (self.request.headers.clone(), self.request.body.clone());
        if !self.volatile.headers.is_empty() {
            headers.extend(self.volatile.headers.clone());
        }
        if let Some(key) = self.key {
            self.request.placement.apply(key, &mut headers, &mut body);
            if self.history.tried {
                headers.insert(header::AGE, self.age().as_secs().into());
            }
        }
        let mut request = reqwest::Request::new(self.request.method.clone(), self.volatile.complete(url));
        *request.headers_mut() = headers;
        *request.body_mut() = (!body.is_empty()).then(|| body.into());
        let key_header = self.request.placement.header().cloned();
        Attempt { request, key_header, rejected: self.unauthorized.renewing }
    }

    async fn exchange(&mut self, request: reqwest::Request) -> Result<Response, Cause> {
        let (head, body) = http::Response::from(self.transport.exchange(request).await?).into_parts();
        let limit = self.client.max_response_bytes;
        let body = Limited::new(body, limit).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() { Cause::ResponseTooLarge(limit) } else { Cause::Lost(error) }
        })?;
        Ok(Response {
            headers: head.headers,
            key: self.key.cloned(),
            ..Response::new(head.status, body.to_bytes())
        })
    }

    /// Only 307 and 308 keep a write's method and body, and only this origin may see its key and credentials.
    fn redirect(&self, from: &Url, verdict: &Verdict, response: &Response) -> Option<Url> {
        let follows = match response.status.as_u16() {
            301..=303 | 307 | 308 if self.key.is_none() => true,
            // A redirect with an outcome is a handler's own answer.
            307 | 308 if !response.headers.contains_key(header::OUTCOME) => {
                matches!(verdict, Verdict::Doubt { .. }) && !self.horizon().is_zero()
            }
            _ => false,
        };
        let location = follows.then(|| response.headers.get(LOCATION))??;
        from.join(str::from_utf8(location.as_bytes()).ok()?).ok().filter(|target| self.client.serves(target))
    }
}

async fn authorize(client: &Shared, attempt: &mut Attempt, until: Instant) -> Result<(), Cause> {
    for credentials in &client.credentials {
        let applied = timeout_at(until, credentials.apply(attempt)).await;
        applied.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(Cause::Credentials)?;
    }
    Ok(())
}
