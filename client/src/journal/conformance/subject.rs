//! The journal under test, and what the rules share.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use onceward_protocol::Key;
use ulid::Ulid;

use crate::journal::{Entry, Journal, State, Swap};
use crate::{BoxError, JournalError};

pub(super) type Checked = Result<(), BoxError>;

#[derive(Clone)]
pub(super) struct Subject {
    pub(super) writer: Arc<dyn Journal>,
    pub(super) reader: Arc<dyn Journal>,
    pub(super) owner: String,
}

impl Subject {
    pub(super) fn new([writer, reader]: [Arc<dyn Journal>; 2]) -> Self {
        Self { writer, reader, owner: format!("https://conformance.invalid {}", Ulid::generate()) }
    }

    /// The same entries, as the other process sees them.
    pub(super) fn flipped(&self) -> Self {
        Self { writer: self.reader.clone(), reader: self.writer.clone(), owner: self.owner.clone() }
    }

    pub(super) fn neighbour(&self, suffix: &str) -> Self {
        Self { owner: format!("{}{suffix}", self.owner), ..self.clone() }
    }

    pub(super) async fn swap(
        &self,
        id: &str,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<bool, JournalError> {
        let (owner, expected) = (self.owner.as_str().into(), old.map(|entry| entry.revision));
        self.writer.swap(Swap { owner, id: id.into(), expected, new: new.cloned() }).await
    }

    pub(super) async fn insert(&self, id: &str, entry: &Entry) -> Checked {
        same(self.swap(id, None, Some(entry)).await?, true, &format!("the insert of {id:?}"))
    }

    pub(super) async fn get(&self, id: &str) -> Result<Option<Entry>, JournalError> {
        self.reader.get(&self.owner, id).await
    }

    pub(super) async fn holds(&self, id: &str, expected: Option<&Entry>) -> Checked {
        same(self.get(id).await?.as_ref(), expected, &format!("the entry {id:?}"))
    }
}

/// An entry that is like no other.
pub(super) fn entry(state: State) -> Entry {
    let key = Key::new(Ulid::generate().to_string()).expect("a ULID is printable ASCII");
    let data = if state == State::Erased { Vec::new() } else { key.as_bytes().to_vec() };
    Entry { revision: rand::random(), state, key, time: at(0), data: data.into() }
}

pub(super) fn at(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(1_700_000_000_123 + millis)
}

pub(super) fn same<T: PartialEq + Debug>(found: T, expected: T, what: &str) -> Checked {
    if found == expected { Ok(()) } else { Err(format!("{what} is {found:?}, not {expected:?}").into()) }
}
