use std::fmt;

use bytes::Bytes;
use onceward_protocol::Key;
use sha2::{Digest, Sha256};

const NAMESPACE_LEN: usize = 4;
const SCOPE_LEN: usize = 16;

/// Keeps apart the services that share a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Namespace([u8; 16]);

impl Namespace {
    /// The namespace of this name.
    pub fn new(name: &str) -> Self {
        let mut digest = [0; 16];
        digest.copy_from_slice(&Sha256::digest(name)[..16]);
        Self(digest)
    }

    /// What the id of every record in this namespace starts with.
    pub fn prefix(&self) -> &[u8] {
        &self.0[..NAMESPACE_LEN]
    }

    /// What the id of every record of this scope starts with.
    pub fn scope_prefix(&self, scope: &str) -> Bytes {
        self.join(scope, &[])
    }

    /// The id of the record for this scope and key.
    pub fn id(&self, scope: &str, key: &Key) -> RecordId {
        RecordId(self.join(scope, key.as_bytes()))
    }

    fn join(&self, scope: &str, key: &[u8]) -> Bytes {
        let scope = Sha256::new().chain_update(self.0).chain_update(scope).finalize();
        [self.prefix(), &scope[..SCOPE_LEN], key].concat().into()
    }
}

/// Finds a record: 4 bytes for the namespace, 16 for the scope, and then the key as it stands.
///
/// The scope is hashed so that it can be of any length. The key is not, so that keys that sort by time are
/// neighbours in an index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(Bytes);

impl RecordId {
    /// Takes back what [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into())
    }

    /// The id, at most 275 bytes long.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The part that all records of one scope share.
    pub fn scope_prefix(&self) -> &[u8] {
        self.0.get(..NAMESPACE_LEN + SCOPE_LEN).unwrap_or(&self.0)
    }

    /// The key.
    pub fn key(&self) -> &str {
        str::from_utf8(&self.0[self.scope_prefix().len()..]).unwrap_or_default()
    }
}

impl fmt::Debug for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope_prefix().iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        write!(f, "/{}", self.key())
    }
}
