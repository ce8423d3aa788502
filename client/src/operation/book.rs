//! One client's part of a journal, and the envelope around each entry's content.
//!
//! An entry's data is a format byte, then `PLAIN`, the content and a CRC-32, or `SEALED` and the
//! sealed content. SQLite does not check its pages, and neither a damaged amount nor a damaged key may be sent.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use onceward_protocol::Key;

use super::OperationId;
use super::codec::Content;
use crate::JournalError;
use crate::journal::error::source;
use crate::journal::{Entry, Journal, Phase, State, Swap};
use crate::task::apart;

const FORMAT: u8 = 1;
const PLAIN: u8 = 0;
const SEALED: u8 = 1;
const PAGE: u32 = 256;

#[derive(Clone)]
pub(crate) struct Book {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) owner: Arc<str>,
    #[cfg(feature = "sealing")]
    pub(crate) keyring: Option<crate::Keyring>,
}

/// The place of one operation in the journal.
pub(super) struct Slot<'a> {
    pub(super) book: &'a Book,
    pub(super) id: OperationId,
    pub(super) stored_id: Arc<str>,
}

impl Book {
    pub(crate) fn new(journal: Arc<dyn Journal>) -> Self {
        Self {
            journal,
            owner: Arc::default(),
            #[cfg(feature = "sealing")]
            keyring: None,
        }
    }

    pub(super) fn slot(&self, id: OperationId) -> Slot<'_> {
        Slot { book: self, stored_id: id.stored(), id }
    }

    /// Lists a page at a time. It ends after an error from the journal.
    pub(super) fn ids(&self, phase: Phase) -> impl Stream<Item = Result<OperationId, JournalError>> + use<> {
        let pages =
            stream::try_unfold((self.clone(), Some(String::new())), move |(book, after)| async move {
                let Some(after) = after else { return Ok::<_, JournalError>(None) };
                let (journal, owner) = (book.journal.clone(), book.owner.clone());
                let page = apart(async move { journal.list(&owner, phase, &after, PAGE).await }).await?;
                let next = page.get(PAGE as usize - 1).cloned();
                let parse =
                    |id: String| OperationId::from_stored(&id).ok_or_else(|| damaged(format!("{id:?}")));
                Ok(Some((stream::iter(page.into_iter().map(parse)), (book, next))))
            });
        pages.try_flatten()
    }
}

impl Slot<'_> {
    pub(super) async fn get(&self) -> Result<Option<Entry>, JournalError> {
        self.book.journal.get(&self.book.owner, &self.stored_id).await
    }

    pub(super) async fn swap(&self, old: Option<&Entry>, new: Option<Entry>) -> Result<bool, JournalError> {
        let (owner, id) = (self.book.owner.clone(), self.stored_id.clone());
        self.book.journal.swap(Swap { owner, id, expected: old.map(|entry| entry.revision), new }).await
    }

    pub(super) fn entry<C: Content>(&self, state: State, key: Key, content: &C) -> Entry {
        let mut data = Vec::with_capacity(512);
        data.extend([FORMAT, PLAIN]);
        content.write(&mut data);
        #[cfg(feature = "sealing")]
        if let Some(keyring) = &self.book.keyring {
            let sealed = keyring.seal(&self.binding::<C>(&key), &data[2..]);
            return new_entry(state, key, [&[FORMAT, SEALED], &sealed[..]].concat().into());
        }
        data.extend(checksum(&key, &data[2..]));
        new_entry(state, key, data.into())
    }

    pub(super) fn read<C: Content>(&self, entry: &Entry) -> Result<C, JournalError> {
        let mut content = match &entry.data[..] {
            [FORMAT, PLAIN, content @ .., a, b, c, d]
                if checksum(&entry.key, content) == [*a, *b, *c, *d] =>
            {
                entry.data.slice_ref(content)
            }
            #[cfg(feature = "sealing")]
            [FORMAT, SEALED, sealed @ ..] if let Some(keyring) = &self.book.keyring => {
                let opened = keyring.open(&self.binding::<C>(&entry.key), sealed);
                opened.map_err(|error| JournalError::Sealed(source(error)))?.into()
            }
            [FORMAT, SEALED, ..] => return Err(JournalError::Sealed(source("the client has no keyring"))),
            &[found, ..] if found > FORMAT => {
                return Err(JournalError::NewerFormat { found: found.into(), known: FORMAT.into() });
            }
            _ => return Err(damaged(&self.id)),
        };
        C::read(&mut content).ok_or_else(|| damaged(&self.id))
    }

    #[cfg(feature = "sealing")]
    fn binding<'a, C: Content>(&'a self, key: &'a Key) -> [&'a [u8]; 5] {
        [b"onceward journal", C::KIND, self.book.owner.as_bytes(), self.stored_id.as_bytes(), key.as_bytes()]
    }
}

/// The revision does not come from `fastrand`, whose generator an application can seed.
pub(super) fn new_entry(state: State, key: Key, data: Bytes) -> Entry {
    Entry { revision: rand::random(), state, key, time: SystemTime::now(), data }
}

fn checksum(key: &Key, content: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(key.as_bytes());
    crc.update(content);
    crc.finalize().to_be_bytes()
}

fn damaged(what: impl std::fmt::Display) -> JournalError {
    JournalError::Corrupt(source(format!("the entry for {what} is damaged")))
}

/// Bounds a loop that reads an entry and swaps it. An entry changes only a few times in its life.
#[derive(Default)]
pub(super) struct Races(u32);

impl Races {
    pub(super) async fn lost(&mut self) -> Result<(), JournalError> {
        self.0 += 1;
        match self.0 {
            ..=3 => {}
            4..=100 => tokio::time::sleep(Duration::from_millis(fastrand::u64(..20))).await,
            _ => return Err(JournalError::Locked(source("other callers keep changing the entry"))),
        }
        Ok(())
    }
}
