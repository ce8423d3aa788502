use std::collections::HashMap;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method};
use onceward_protocol::{InvalidKey, Key};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Profile;
use crate::BoxError;

/// Where an attempt puts the key.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Placement {
    Header(HeaderName),
    /// The body is a JSON object without this member.
    JsonMember(String),
    /// The API takes no key, or the caller's body holds it already.
    Nowhere,
}

pub(crate) struct Place {
    pub(crate) placement: Placement,
    pub(crate) own_key: Option<Key>,
    pub(crate) deduplicated: bool,
}

impl Profile {
    /// Finds the place for one request's key, and takes any key that the caller has put there.
    pub(crate) fn place(
        &self,
        method: &Method,
        headers: &mut HeaderMap,
        body: &[u8],
        given: Option<Key>,
    ) -> Result<Place, BoxError> {
        let mut keys = Vec::from_iter(given);
        let mut placement = self.placement.clone();
        let mut deduplicated = self.window.is_some() && !self.ignored_on.contains(method);
        match &self.placement {
            Placement::Header(name) => {
                for value in headers.get_all(name) {
                    keys.push(Key::from_header(value)?);
                }
                headers.remove(name);
            }
            Placement::JsonMember(name) => match serde_json::from_slice::<HashMap<String, &RawValue>>(body) {
                Ok(members) => {
                    if let Some(value) = members.get(name) {
                        let text: String = serde_json::from_str(value.get())
                            .map_err(|_| format!("`{name}` in the body must be a string, or left out"))?;
                        keys.push(Key::new(text)?);
                        placement = Placement::Nowhere;
                    }
                }
                Err(_) => deduplicated = false,
            },
            Placement::Nowhere => {}
        }
        if !deduplicated {
            placement = Placement::Nowhere;
        }
        let own_key = keys.pop();
        if keys.iter().any(|key| Some(key) != own_key.as_ref()) {
            return Err(InvalidKey::Repeated.into());
        }
        if own_key.as_ref().is_some_and(|key| key.as_bytes().len() > self.max_key_len) {
            return Err(format!("this API takes keys of at most {} characters", self.max_key_len).into());
        }
        Ok(Place { placement, own_key, deduplicated })
    }
}

impl Placement {
    pub(crate) fn header(&self) -> Option<&HeaderName> {
        if let Self::Header(name) = self { Some(name) } else { None }
    }

    /// Adds the key, and leaves every byte of the caller's body as it was.
    pub(crate) fn apply(&self, key: &Key, headers: &mut HeaderMap, body: &mut Bytes) {
        match self {
            Self::Header(name) => drop(headers.insert(name, key.clone().into_header())),
            Self::JsonMember(name) => {
                let (open, rest) =
                    body.split_at(body.iter().position(|&it| it == b'{').map_or(0, |at| at + 1));
                let comma = if rest.trim_ascii_start().starts_with(b"}") { "" } else { "," };
                let member = format!("{}:{}{comma}", Value::from(name.as_str()), Value::from(key.as_str()));
                *body = [open, member.as_bytes(), rest].concat().into();
            }
            Self::Nowhere => {}
        }
    }
}
