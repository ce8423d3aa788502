//! Encryption of what is stored, with AES-256-GCM-SIV (RFC 8452).
//!
//! A sealed value is a format byte, the key's id (4 bytes, big-endian), a random 12-byte nonce, the
//! ciphertext and a 16-byte tag. Unlike plain GCM, it loses nothing if two values happen to draw one nonce,
//! since their bindings or contents differ.

use std::fmt;
use std::sync::Arc;

use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit};

const FORMAT: u8 = 1;
const NONCE: usize = 12;
const HEAD: usize = 1 + 4 + NONCE;
const TAG: usize = 16;

/// One key that seals, and any number that only open.
///
/// To rotate without a rewrite, first give every process the new key through [`also_open`](Self::also_open).
/// Then make it the sealing key, and keep the old one for as long as values sealed with it are kept.
///
/// ```
/// # use onceward_storage::seal::Keyring;
/// # let (last_year, this_year) = ([1; 32], [2; 32]);
/// let sealed = Keyring::new(1, last_year).seal(&[b"invoice-42"], b"4242 4242 4242 4242");
/// let rotated = Keyring::new(2, this_year).also_open(1, last_year)?;
/// assert_eq!(rotated.open(&[b"invoice-42"], &sealed)?, b"4242 4242 4242 4242");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Keyring {
    /// Never empty. The first one seals.
    keys: Arc<[(u32, Aes256GcmSiv)]>,
}

/// Why a sealed value cannot be opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SealError {
    /// The keyring has no key with the value's id.
    #[error("the value was sealed with key {id}, which is not in the keyring")]
    MissingKey {
        /// The id beside the value.
        id: u32,
    },
    /// The key is not the one that sealed the value, or the value was changed or moved to another record.
    #[error("key {id} does not open the value: the key is wrong, or the value was changed or moved")]
    Rejected {
        /// The id beside the value.
        id: u32,
    },
    /// A later release sealed the value.
    #[error("the value is sealed in format {found} and this release knows only {FORMAT}: upgrade onceward")]
    NewerFormat {
        /// The format of the value.
        found: u8,
    },
    /// The value is cut short, or was never sealed.
    #[error("the value is cut short, or is not a sealed value")]
    Malformed,
}

/// Two keys were given one id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the keyring already has a key with id {0}")]
pub struct DuplicateKeyId(u32);

impl Keyring {
    /// Seals with `key`, which must be 32 random bytes. `id` is stored beside each value, and is not secret.
    pub fn new(id: u32, key: [u8; 32]) -> Self {
        Self { keys: Arc::new([(id, Aes256GcmSiv::new(&key.into()))]) }
    }

    /// Adds a key that opens values and seals none.
    pub fn also_open(self, id: u32, key: [u8; 32]) -> Result<Self, DuplicateKeyId> {
        if self.cipher(id).is_some() {
            return Err(DuplicateKeyId(id));
        }
        Ok(Self { keys: [self.keys, Self::new(id, key).keys].concat().into() })
    }

    /// Encrypts `plain`. The result opens only with the same `binding`, which should name its record.
    pub fn seal(&self, binding: &[&[u8]], plain: &[u8]) -> Vec<u8> {
        let (id, cipher) = &self.keys[0];
        let nonce: [u8; NONCE] = rand::random();
        let mut sealed = Vec::with_capacity(HEAD + plain.len() + TAG);
        for part in [&[FORMAT][..], &id.to_be_bytes(), &nonce, plain] {
            sealed.extend_from_slice(part);
        }
        let tag = cipher
            .encrypt_inout_detached(&nonce.into(), &associated(*id, binding), (&mut sealed[HEAD..]).into())
            .expect("the cipher refuses only values above 64 GiB");
        sealed.extend_from_slice(&tag);
        sealed
    }

    /// Decrypts what [`seal`](Self::seal) made with the same `binding`.
    pub fn open(&self, binding: &[&[u8]], sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        let rest = match *sealed {
            [FORMAT, ref rest @ ..] => rest,
            [found, ..] if found > FORMAT => return Err(SealError::NewerFormat { found }),
            _ => return Err(SealError::Malformed),
        };
        let (id, rest) = rest.split_first_chunk::<4>().ok_or(SealError::Malformed)?;
        let (nonce, rest) = rest.split_first_chunk::<NONCE>().ok_or(SealError::Malformed)?;
        let (ciphertext, tag) = rest.split_last_chunk::<TAG>().ok_or(SealError::Malformed)?;
        let id = u32::from_be_bytes(*id);
        let mut plain = ciphertext.to_vec();
        self.cipher(id)
            .ok_or(SealError::MissingKey { id })?
            .decrypt_inout_detached(
                nonce.into(),
                &associated(id, binding),
                plain.as_mut_slice().into(),
                tag.into(),
            )
            .map_err(|_| SealError::Rejected { id })?;
        Ok(plain)
    }

    fn cipher(&self, id: u32) -> Option<&Aes256GcmSiv> {
        self.keys.iter().find(|key| key.0 == id).map(|key| &key.1)
    }
}

/// Each part carries its length, so that moving a byte from one part to the next changes the binding.
fn associated(id: u32, binding: &[&[u8]]) -> Vec<u8> {
    let mut data = Vec::with_capacity(5 + binding.iter().map(|part| 8 + part.len()).sum::<usize>());
    data.push(FORMAT);
    data.extend_from_slice(&id.to_be_bytes());
    for part in binding {
        data.extend_from_slice(&(part.len() as u64).to_be_bytes());
        data.extend_from_slice(part);
    }
    data
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.keys.iter().map(|key| key.0).collect();
        f.debug_struct("Keyring").field("seals_with", &ids[0]).field("opens", &ids).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &[&[u8]] = &[b"ab", b"c"];

    fn keyring() -> Keyring {
        Keyring::new(7, [42; 32])
    }

    #[test]
    fn equal_values_seal_differently_and_open() {
        for plain in [&b""[..], b"4242424242424242"] {
            let sealed = [keyring().seal(RECORD, plain), keyring().seal(RECORD, plain)];
            assert_ne!(sealed[0], sealed[1]);
            assert!(!sealed[0].windows(8).any(|window| window == b"42424242"));
            assert_eq!(keyring().open(RECORD, &sealed[0]).unwrap(), plain);
        }
    }

    #[test]
    fn each_failure_names_its_cause() {
        let sealed = keyring().seal(RECORD, b"card");
        let rejected = Err(SealError::Rejected { id: 7 });
        assert_eq!(Keyring::new(8, [42; 32]).open(RECORD, &sealed), Err(SealError::MissingKey { id: 7 }));
        assert_eq!(Keyring::new(7, [43; 32]).open(RECORD, &sealed), rejected);
        assert_eq!(keyring().open(&[b"a", b"bc"], &sealed), rejected);
        assert_eq!(keyring().open(RECORD, &[2]), Err(SealError::NewerFormat { found: 2 }));
        assert_eq!(keyring().open(RECORD, &sealed[..HEAD]), Err(SealError::Malformed));
        assert_eq!(keyring().also_open(7, [1; 32]).unwrap_err(), DuplicateKeyId(7));
    }

    #[test]
    fn no_change_goes_unnoticed() {
        let sealed = keyring().seal(RECORD, b"card");
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(keyring().open(RECORD, &changed).is_err(), "byte {at}");
            assert!(keyring().open(RECORD, &sealed[..at]).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn debug_shows_ids_only() {
        let shown = format!("{:?}", keyring().also_open(3, [9; 32]).unwrap());
        assert_eq!(shown, "Keyring { seals_with: 7, opens: [7, 3] }");
    }
}
