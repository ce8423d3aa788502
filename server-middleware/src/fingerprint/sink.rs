//! SHA-256 with the recipe's framing.

use sha2::{Digest, Sha256};

/// Says how to read what follows, so that a parsed form never equals some other request's bytes.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Canonical = 1,
    Exact = 2,
    Opaque = 3,
    Bytes = 4,
    Header = 5,
    MediaType = 6,
    Json = 7,
    Form = 8,
    Multipart = 9,
}

const CAPACITY: usize = 512;

/// Gathers small writes, because the hasher is fastest on many blocks at a time.
#[derive(Clone)]
pub(super) struct Sink {
    hasher: Sha256,
    buffer: [u8; CAPACITY],
    filled: usize,
}

impl Sink {
    pub(super) fn new() -> Self {
        Self { hasher: Sha256::new(), buffer: [0; CAPACITY], filled: 0 }
    }

    #[inline]
    pub(super) fn tag(&mut self, tag: Tag) {
        self.bytes(&[tag as u8]);
    }

    #[inline]
    pub(super) fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes(&[number as u8 | 0x80]);
            number >>= 7;
        }
        self.bytes(&[number as u8]);
    }

    #[inline]
    pub(super) fn field(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.bytes(bytes);
    }

    #[inline]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        match self.buffer.get_mut(self.filled..self.filled + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.filled += bytes.len();
            }
            None => self.overflow(bytes),
        }
    }

    #[inline(never)]
    fn overflow(&mut self, bytes: &[u8]) {
        self.hasher.update(&self.buffer[..self.filled]);
        self.hasher.update(bytes);
        self.filled = 0;
    }

    #[inline]
    pub(super) fn finish(&mut self) -> [u8; 32] {
        self.hasher.update(&self.buffer[..self.filled]);
        self.filled = 0;
        self.hasher.finalize_reset().into()
    }
}
