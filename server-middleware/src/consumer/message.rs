use std::time::Duration;

use http::{Method, Uri};
use onceward_protocol::{InvalidKey, Key};

use super::DeadLetter;
use super::output::json_headers;
use crate::engine::{Engine, Intake};
use crate::fingerprint::{self, Target};
use crate::format::{Fingerprint, Terms, request};

/// What identifies one message.
#[derive(Debug, Clone)]
#[must_use]
pub struct Message {
    scope: String,
    key: Result<Key, InvalidKey>,
    fingerprint: Fingerprint,
}

impl Message {
    /// A message whose id alone identifies it within its scope, such as a topic or a tenant. Neither may be empty.
    ///
    /// Use the id that the producer gave it: an offset changes when the producer sends again. An id that is no valid
    /// [`Key`] is stored as `sha256:` and a hash.
    pub fn new(scope: impl Into<String>, id: impl AsRef<[u8]>) -> Self {
        let key = match Key::new(&id) {
            Err(InvalidKey::TooLong | InvalidKey::NotPrintable) if !id.as_ref().trim_ascii().is_empty() => {
                let hex = fingerprint::opaque(id.as_ref()).map(|byte| format!("{byte:02x}")).concat();
                Key::new(format!("sha256:{hex}"))
            }
            key => key,
        };
        Self { scope: scope.into(), key, fingerprint: fingerprint::opaque(&[]) }
    }

    /// Also compares these bytes, so that an id that comes back with another payload is set aside.
    pub fn payload(self, payload: &[u8]) -> Self {
        Self { fingerprint: fingerprint::opaque(payload), ..self }
    }

    /// Like [`payload`](Self::payload), but member order, white space and escapes do not count.
    pub fn json(self, payload: &[u8]) -> Self {
        let target =
            Target { method: &Method::POST, uri: &Uri::default(), headers: &json_headers(), listed: &[] };
        Self { fingerprint: fingerprint::canonical(&target, payload), ..self }
    }

    pub(super) fn into_intake(self, engine: &Engine, terms: Terms) -> Result<Intake, DeadLetter> {
        let key = self.key.map_err(|_| DeadLetter::NoId)?;
        // Messages that lost their tenants would otherwise share a scope, and be taken for one another's duplicates.
        if self.scope.is_empty() {
            return Err(DeadLetter::NoScope);
        }
        Ok(Intake {
            id: engine.namespace.id(&self.scope, &key),
            scope: self.scope,
            fingerprint: self.fingerprint,
            terms,
            request: request::label_only("message", key.as_str()),
            age: None,
            patience: Duration::ZERO,
            caller: None,
        })
    }
}
