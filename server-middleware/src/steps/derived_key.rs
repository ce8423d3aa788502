//! The key that a foreign step passes downstream.

use sha2::{Digest, Sha256};

use crate::format::Fingerprint;

/// A UUID of version 8, which every provider takes: 122 bits of a hash of what identifies the call.
///
/// Nothing random goes in, so it stays the same even if a failover loses the claim.
pub(super) fn derive(
    namespace: &str,
    scope: &str,
    key: &str,
    fingerprint: &Fingerprint,
    step: &str,
) -> String {
    let mut hash = Sha256::new_with_prefix("onceward derived key 1");
    for part in [namespace.as_bytes(), scope.as_bytes(), key.as_bytes(), fingerprint, step.as_bytes()] {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&hash.finalize()[..16]);
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x80, bytes[8] & 0x3f | 0x80);
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
