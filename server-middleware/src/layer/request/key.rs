use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use http::HeaderName;
use http::request::Parts;
use onceward_protocol::{InvalidKey, Key, ProblemCode, header};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::fingerprint::{self, Media};
use crate::{InvalidSetting, Problem};

type Entity = Arc<dyn Fn(&Parts, &[u8]) -> Option<String> + Send + Sync>;

/// Where a route finds its key. The default is the `Idempotency-Key` header.
///
/// ```
/// use onceward_server::{KeySource, Policy};
///
/// let in_the_body = Policy::plain().key(KeySource::json_member("idempotency_key"));
/// // One refund for each payment, whoever asks and however much later.
/// let refunds = Policy::plain().key(KeySource::entity(|request, _body| Some(request.uri.path().to_owned())));
/// ```
#[derive(Clone)]
pub struct KeySource(Source);

#[derive(Clone)]
enum Source {
    Header(HeaderName),
    Query(String),
    Form(String),
    JsonMember(String),
    Entity(Entity),
}

impl KeySource {
    /// Another header, such as `PayPal-Request-Id`.
    pub fn header(name: HeaderName) -> Self {
        Self(Source::Header(name))
    }

    /// A query parameter, such as `ClientToken`.
    pub fn query(name: impl Into<String>) -> Self {
        Self(Source::Query(name.into()))
    }

    /// A parameter of a URL-encoded form body.
    pub fn form(name: impl Into<String>) -> Self {
        Self(Source::Form(name.into()))
    }

    /// A top-level member of a JSON body, such as `idempotency_key`.
    pub fn json_member(name: impl Into<String>) -> Self {
        Self(Source::JsonMember(name.into()))
    }

    /// A key that names the thing being done, such as `payment-1234-refund`, computed from the head and the body.
    ///
    /// Its record lasts for ever. Only *not done* frees it, fingerprint and all, so list the route's validation
    /// statuses in [`Policy::not_done`](crate::Policy::not_done). Give every spelling of an id the same key.
    pub fn entity(key: impl Fn(&Parts, &[u8]) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Source::Entity(Arc::new(key)))
    }

    pub(in crate::layer) fn is_entity(&self) -> bool {
        matches!(self.0, Source::Entity(_))
    }

    pub(in crate::layer) fn is_header(&self, name: &HeaderName) -> bool {
        matches!(&self.0, Source::Header(header) if header == name)
    }

    pub(super) fn needs_body(&self) -> bool {
        !matches!(self.0, Source::Header(_) | Source::Query(_))
    }

    pub(in crate::layer) fn check(&self) -> Result<(), InvalidSetting> {
        let is_blank = matches!(&self.0, Source::Query(name) | Source::Form(name) | Source::JsonMember(name) if name.trim().is_empty());
        InvalidSetting::unless(!is_blank, "key", "the name must not be blank")
    }

    /// A key that is there and wrong is an error, never an absent one.
    pub(crate) fn find(&self, request: &Parts, body: &[u8]) -> Result<Option<Key>, Problem> {
        let found = match &self.0 {
            Source::Header(name) => only(request.headers.get_all(name).iter().map(Key::from_header)),
            Source::Query(name) => parameter(request.uri.query().unwrap_or_default().as_bytes(), name),
            Source::Form(name) if matches!(fingerprint::media(&request.headers), Media::Form) => {
                parameter(body, name)
            }
            Source::Form(_) => Ok(None),
            Source::JsonMember(_) if body.trim_ascii().is_empty() => Ok(None),
            Source::JsonMember(name) => {
                let members = serde_json::Deserializer::from_slice(body).deserialize_map(Members(name));
                let members = members.map_err(|_| {
                    self.invalid("the body is not a JSON object, or the key in it is not a string")
                })?;
                only(members.into_iter().map(Key::new))
            }
            Source::Entity(key) => key(request, body).map(Key::new).transpose(),
        };
        found.map_err(|error| self.invalid(error))
    }

    pub(crate) fn missing(&self) -> Problem {
        let detail = format!(
            "Send {self:?}, with a value that is new for each operation and the same for each retry of it."
        );
        Problem::with_detail(ProblemCode::KeyMissing, detail)
    }

    fn invalid(&self, why: impl fmt::Display) -> Problem {
        let detail =
            format!("Cannot use {self:?}: {why}. Send one key of 1 to 255 printable ASCII characters.");
        Problem::with_detail(ProblemCode::KeyInvalid, detail)
    }
}

fn only(mut keys: impl Iterator<Item = Result<Key, InvalidKey>>) -> Result<Option<Key>, InvalidKey> {
    match (keys.next(), keys.next()) {
        (key, None) => key.transpose(),
        _ => Err(InvalidKey::Repeated),
    }
}

fn parameter(encoded: &[u8], name: &str) -> Result<Option<Key>, InvalidKey> {
    only(
        form_urlencoded::parse(encoded)
            .filter(|(found, _)| found == name)
            .map(|(_, value)| Key::new(&*value)),
    )
}

/// Gives up to two values of the members with this name, and skips the rest unbuilt. A `null` is no value.
struct Members<'a>(&'a str);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Vec<String>, A::Error> {
        let mut values = Vec::new();
        while let Some(name) = object.next_key::<Cow<'_, str>>()? {
            if name == self.0 && values.len() < 2 {
                values.extend(object.next_value::<Option<String>>()?);
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(values)
    }
}

impl Default for KeySource {
    fn default() -> Self {
        Self::header(header::KEY)
    }
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Header(name) => write!(f, "the {name} header"),
            Source::Query(name) => write!(f, "the {name} query parameter"),
            Source::Form(name) => write!(f, "the {name} form parameter"),
            Source::JsonMember(name) => write!(f, "the {name} JSON member"),
            Source::Entity(_) => f.write_str("the id of what the request acts on"),
        }
    }
}
