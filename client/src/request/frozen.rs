use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::poll_immediate;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, Method};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use onceward_protocol::{Key, header};
use reqwest::Url;

use crate::Error;
use crate::client::Shared;
use crate::credentials::{has_parameter, is_secret, secret_parameter};
use crate::operation::check_label;
use crate::profile::Placement;

/// They describe one call, so a later one does without them.
const TRACE_HEADERS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// A request as the caller wrote it.
pub(crate) struct Draft {
    pub(crate) request: reqwest::Request,
    pub(crate) name: Option<String>,
    pub(crate) key: Option<Key>,
}

/// What every attempt sends, in this process or a later one. It holds no credentials.
pub(crate) struct Frozen {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// The secret headers and query parameters of the first attempt. Without them a resend could reach
    /// another account.
    pub(crate) withheld: Vec<HeaderName>,
    /// The secret headers in which the request overrode its client, whose own are thus the wrong ones.
    pub(crate) overridden: Vec<HeaderName>,
    /// Kept with the request, so that a deploy with another profile cannot move the key.
    pub(crate) placement: Placement,
    /// Zero if the API would not recognise a second attempt.
    pub(crate) horizon: Duration,
}

/// What belongs to one call, and is never journalled.
pub(crate) struct Volatile {
    pub(crate) headers: HeaderMap,
    /// The secret headers that the request set itself.
    pub(crate) own: Vec<HeaderName>,
    /// Each secret query parameter's name, and its `name=value` as it was written.
    parameters: Vec<(HeaderName, String)>,
    pub(crate) deadline: Duration,
}

pub(crate) struct Prepared {
    pub(crate) request: Frozen,
    pub(crate) volatile: Volatile,
    pub(crate) name: Option<String>,
    pub(crate) own_key: Option<Key>,
}

impl Draft {
    pub(crate) async fn freeze(self, client: &Shared) -> Result<Prepared, Error> {
        let Self { mut request, name, key } = self;
        if !client.serves(request.url()) {
            return Err(Error::invalid(format!("this client serves only {}", client.telemetry.api)));
        }
        if !request.url().username().is_empty() || request.url().password().is_some() {
            return Err(Error::invalid("the URL is journalled, so it must not hold credentials"));
        }
        if request.url().as_str().len() > 60_000 {
            return Err(Error::invalid("the URL is longer than 60,000 bytes"));
        }
        if let Some(name) = &name {
            check_label(name).map_err(|why| Error::invalid(format!("the operation's name {why}")))?;
        }
        let deadline = request.timeout().map_or(client.policy.deadline, |&it| it.min(crate::retry::LONGEST));
        if deadline.is_zero() {
            return Err(Error::invalid("the timeout is zero"));
        }
        let body = buffer(request.body_mut().take(), client.max_request_bytes, deadline).await?;
        let mut headers = std::mem::take(request.headers_mut());
        let method = request.method().clone();
        let (placement, own_key, horizon) = if !method.is_safe() {
            let place = client.profile.place(&method, &mut headers, &body, key).map_err(Error::invalid)?;
            let horizon = if place.deduplicated { client.policy.horizon } else { Duration::ZERO };
            (place.placement, place.own_key, horizon)
        } else if name.is_some() || key.is_some() {
            return Err(Error::invalid(format!("{method} is a read, which takes no name or key")));
        } else {
            (Placement::Nowhere, None, Duration::MAX)
        };
        let own = secret_names(&headers);
        let differs =
            |name: &&HeaderName| client.default_headers.get(*name).is_some_and(|it| it != headers[*name]);
        let overridden = own.iter().filter(differs).cloned().collect();
        for (name, value) in &client.default_headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        headers.remove(header::AGE);
        headers.remove(TRANSFER_ENCODING);
        if !body.is_empty() {
            headers.remove(CONTENT_LENGTH);
        }
        let (volatile, mut withheld) = take_volatile(&mut headers);
        let mut url = request.url().clone();
        let parameters = if method.is_safe() { Vec::new() } else { take_secret_parameters(&mut url) };
        withheld.extend(parameters.iter().map(|(name, _)| name.clone()));
        let request = Frozen { method, url, headers, body, withheld, overridden, placement, horizon };
        Ok(Prepared {
            request,
            volatile: Volatile { headers: volatile, own, parameters, deadline },
            name,
            own_key,
        })
    }
}

impl Volatile {
    /// What a call has when it starts from an entry alone.
    pub(crate) fn of(client: &Shared) -> Self {
        Self {
            headers: take_volatile(&mut client.default_headers.clone()).0,
            own: Vec::new(),
            parameters: Vec::new(),
            deadline: client.policy.deadline,
        }
    }

    /// Puts the secret parameters back, but for those that a redirect has echoed.
    pub(crate) fn complete(&self, mut url: Url) -> Url {
        let missing = self.parameters.iter().filter(|(name, _)| !has_parameter(&url, name));
        let missing: Vec<_> = missing.map(|(_, pair)| pair.as_str()).collect();
        if !missing.is_empty() {
            let query = url.query().into_iter().chain(missing).collect::<Vec<_>>().join("&");
            url.set_query(Some(&query));
        }
        url
    }
}

fn take_secret_parameters(url: &mut Url) -> Vec<(HeaderName, String)> {
    let (mut secret, mut rest) = (Vec::new(), Vec::new());
    for pair in url.query().into_iter().flat_map(|query| query.split('&')) {
        match secret_parameter(pair) {
            Some(name) => secret.push((name, pair.to_owned())),
            None => rest.push(pair),
        }
    }
    if !secret.is_empty() {
        let rest = rest.join("&");
        url.set_query(Some(rest.as_str()).filter(|it| !it.is_empty()));
    }
    secret
}

fn secret_names(headers: &HeaderMap) -> Vec<HeaderName> {
    let is_secret = |name: &&HeaderName| headers.get_all(*name).iter().any(|value| is_secret(name, value));
    headers.keys().filter(is_secret).cloned().collect()
}

/// Takes out the headers that are not journalled, and names the secret ones among them.
fn take_volatile(headers: &mut HeaderMap) -> (HeaderMap, Vec<HeaderName>) {
    let secret = secret_names(headers);
    let mut volatile = HeaderMap::new();
    let traces =
        headers.keys().filter(|name| TRACE_HEADERS.contains(&name.as_str()) && !secret.contains(name));
    for name in traces.chain(&secret) {
        for mut value in headers.get_all(name).iter().cloned() {
            value.set_sensitive(secret.contains(name));
            volatile.append(name, value);
        }
    }
    for name in volatile.keys() {
        headers.remove(name);
    }
    (volatile, secret)
}

async fn buffer(body: Option<reqwest::Body>, limit: usize, deadline: Duration) -> Result<Bytes, Error> {
    let Some(body) = body else { return Ok(Bytes::new()) };
    let mut collect = pin!(Limited::new(body, limit).collect());
    // Only a stream needs a timer.
    let collected = match poll_immediate(&mut collect).await {
        Some(collected) => Ok(collected),
        None => tokio::time::timeout(deadline, collect).await,
    };
    match collected {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err(Error::invalid(format!("the body is above `max_request_bytes`, which is {limit}")))
        }
        Ok(Err(error)) => Err(Error::invalid(error)),
        Err(_) => Err(Error::invalid("the body's stream did not end within the deadline")),
    }
}
