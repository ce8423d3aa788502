//! The requests of a run, and what their answers have to be.

use std::io::Write;
use std::ops::Range;

use crate::payment::{PAYMENT, is_receipt};

/// Where requests get their keys.
#[derive(Debug, Clone, Copy)]
pub enum Keys {
    /// A fresh ULID each.
    Ulid,
    /// A fresh UUIDv4 each.
    Uuid,
    /// Random ones of the keys numbered below this, which every scope already holds.
    Known(usize),
    /// Always the one with this number.
    Only(usize),
}

/// The requests of a run.
#[derive(Debug, Clone, Copy)]
pub struct Requests {
    pub path: &'static str,
    pub keys: Keys,
    /// How many accounts send them.
    pub scopes: usize,
    /// The length of the answer's body, where that is not the receipt for the request's key.
    pub other_body: Option<usize>,
}

impl Requests {
    pub const FRESH: Self = Self { path: "/pay", keys: Keys::Ulid, scopes: 1, other_body: None };

    pub(super) fn is_right(&self, body: &[u8], key: &[u8]) -> bool {
        self.other_body.map_or_else(|| is_receipt(body, key), |length| body.len() == length)
    }

    /// Replaces `buffer` with the next request of this scope, and says where its key stands.
    pub(super) fn write(&self, scope: usize, buffer: &mut Vec<u8>) -> std::io::Result<Range<usize>> {
        buffer.clear();
        write!(
            buffer,
            "POST {} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer account-{scope}\r\n",
            self.path
        )?;
        buffer.extend_from_slice(b"content-type: application/json\r\nidempotency-key: ");
        let start = buffer.len();
        match self.keys {
            Keys::Ulid => write!(buffer, "{}", ulid::Ulid::generate()),
            Keys::Uuid => write!(buffer, "{}", uuid::Uuid::new_v4()),
            Keys::Known(count) => write!(buffer, "{:026}", fastrand::usize(..count)),
            Keys::Only(number) => write!(buffer, "{number:026}"),
        }?;
        let key = start..buffer.len();
        write!(buffer, "\r\ncontent-length: {}\r\n\r\n{PAYMENT}", PAYMENT.len())?;
        Ok(key)
    }
}
