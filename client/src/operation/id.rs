use std::fmt;
use std::sync::Arc;

use onceward_protocol::Key;

/// What the journal knows an operation by: its name, or its key if it has no name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum OperationId {
    /// A named operation.
    Name(String),
    /// An operation without a name.
    Key(Key),
}

impl OperationId {
    /// The name, if the operation has one.
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }

    pub(super) fn stored(&self) -> Arc<str> {
        match self {
            Self::Name(name) => ["name:", name].concat().into(),
            Self::Key(key) => ["key:", key.as_str()].concat().into(),
        }
    }

    pub(super) fn from_stored(id: &str) -> Option<Self> {
        match id.split_once(':')? {
            ("name", name) => Some(name.into()),
            ("key", key) => Key::new(key).ok().map(Self::Key),
            _ => None,
        }
    }
}

impl From<&str> for OperationId {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl From<&String> for OperationId {
    fn from(name: &String) -> Self {
        name.as_str().into()
    }
}

impl From<&Key> for OperationId {
    fn from(key: &Key) -> Self {
        Self::Key(key.clone())
    }
}

impl From<&Self> for OperationId {
    fn from(id: &Self) -> Self {
        id.clone()
    }
}

impl fmt::Display for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "operation {name:?}"),
            Self::Key(key) => write!(f, "key {key}"),
        }
    }
}

/// Checks an operation's name or an account's label. A blank one is most often a missing variable, and a
/// padded one would pay again for its clean twin.
pub(crate) fn check_label(label: &str) -> Result<(), &'static str> {
    if label.len() > 255 {
        Err("is longer than 255 bytes")
    } else if label.trim().is_empty() {
        Err("is blank")
    } else if label.contains(char::is_control) {
        Err("holds a control character")
    } else if label.trim() != label || label.starts_with('\u{FEFF}') {
        Err("starts or ends with white space, or starts with a byte order mark")
    } else {
        Ok(())
    }
}
