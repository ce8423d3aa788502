//! Sealed fields. Each is a tag, a length of four bytes, and what the keyring made of the plain field.
//!
//! No plain field starts with the tag, and no plain history holds it. So a record that began before sealing was
//! turned on can go on after it, and each addition to a history is sealed alone.

use bytes::Bytes;
use memchr::memmem;
#[cfg(feature = "sealing")]
use onceward_storage::seal::Keyring;

use super::codec::Reader;
use crate::store::{Claim, HistoryChange, Record, RecordId, StoreError, Update};

const TAG: [u8; 2] = [0x80, 0];
const HEAD: &str = "head";
const REQUEST: &str = "request";
const HISTORY: &str = "history";
const RESPONSE: &str = "response";

/// Seals what goes to the store, if it has keys, and opens what comes back.
#[derive(Default)]
pub(crate) struct Seal(pub(crate) Option<Keyring>);

/// Without the feature there are no keys.
#[cfg(not(feature = "sealing"))]
pub(crate) enum Keyring {}

#[cfg(not(feature = "sealing"))]
impl Keyring {
    fn seal(&self, _: &[&[u8]], _: &[u8]) -> Vec<u8> {
        match *self {}
    }

    fn open(&self, _: &[&[u8]], _: &[u8]) -> Result<Vec<u8>, std::convert::Infallible> {
        match *self {}
    }
}

impl Seal {
    pub(crate) fn claim(&self, mut claim: Claim) -> Claim {
        self.seal(&claim.id, [(HEAD, Some(&mut claim.head)), (REQUEST, Some(&mut claim.request))]);
        claim
    }

    pub(crate) fn update(&self, mut update: Update) -> Update {
        let history = update
            .history
            .as_mut()
            .map(|(HistoryChange::Append(bytes) | HistoryChange::Replace(bytes))| bytes);
        let fields = [
            (HEAD, update.head.as_mut()),
            (REQUEST, update.request.as_mut()),
            (HISTORY, history),
            (RESPONSE, update.response.as_mut()),
        ];
        self.seal(&update.id, fields);
        update
    }

    pub(crate) fn open(&self, id: &RecordId, record: &mut Record) -> Result<(), StoreError> {
        for (name, field) in
            [(HEAD, &mut record.head), (REQUEST, &mut record.request), (RESPONSE, &mut record.response)]
        {
            if field.starts_with(&TAG) {
                *field = self.open_next(id, name, &mut Reader(field))?.into();
            }
        }
        let (mut rest, mut plain) = (Reader(&record.history), Vec::new());
        while !rest.0.is_empty()
            && let Some(at) = memmem::find(rest.0, &TAG)
        {
            plain.extend_from_slice(rest.take(at)?);
            plain.extend(self.open_next(id, HISTORY, &mut rest)?);
        }
        if !plain.is_empty() {
            plain.extend_from_slice(rest.0);
            record.history = plain.into();
        }
        Ok(())
    }

    fn seal<const N: usize>(&self, id: &RecordId, fields: [(&str, Option<&mut Bytes>); N]) {
        let Some(keys) = &self.0 else { return };
        for (name, field) in fields {
            if let Some(field) = field.filter(|field| !field.is_empty()) {
                let sealed = keys.seal(&[id.as_bytes(), name.as_bytes()], field);
                *field = [&TAG[..], &(sealed.len() as u32).to_be_bytes(), &sealed].concat().into();
            }
        }
    }

    fn open_next(&self, id: &RecordId, name: &str, reader: &mut Reader<'_>) -> Result<Vec<u8>, StoreError> {
        let keys = self
            .0
            .as_ref()
            .ok_or_else(|| StoreError::unreadable("it is sealed, and this node was given no keys"))?;
        reader.take(TAG.len())?;
        let length = u32::from_be_bytes(reader.array()?);
        keys.open(&[id.as_bytes(), name.as_bytes()], reader.take(length as usize)?)
            .map_err(StoreError::unreadable)
    }
}
