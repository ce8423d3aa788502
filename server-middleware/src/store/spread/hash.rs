//! Which part holds a record. Stored data depends on this function: it never changes.

use sha2::{Digest, Sha256};

/// A number below `parts`, by jump consistent hashing on the words of a SHA-256 chain.
///
/// When `parts` grows, a result either stays or becomes one of the new numbers. `onceward_shard_of` is its twin in SQL.
pub(crate) fn part_of(bytes: &[u8], parts: usize) -> usize {
    if parts == 1 {
        return 0;
    }
    let (mut digest, mut part) = (Sha256::digest(bytes), 0);
    loop {
        for word in digest.as_chunks().0 {
            let next = ((part + 1) << 32) / (u64::from(u32::from_be_bytes(*word)) + 1);
            if next >= parts as u64 {
                return part as usize;
            }
            part = next.max(part + 1);
        }
        digest = Sha256::digest(digest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_pinned() {
        let vectors: [(&[u8], _); 5] = [
            (b"", [0, 1, 1, 3, 11, 198, 3900]),
            (b"a", [0, 1, 2, 3, 10, 190, 26442]),
            (b"invoice-42", [0, 0, 0, 0, 4, 44, 24859]),
            (b"payment-1234-refund", [0, 0, 0, 0, 4, 230, 39715]),
            (b"01ARZ3NDEKTSV4RRFFQ69G5FAV", [0, 1, 2, 2, 9, 37, 44659]),
        ];
        for (bytes, expected) in vectors {
            assert_eq!([1, 2, 3, 4, 16, 256, 65_535].map(|parts| part_of(bytes, parts)), expected);
        }
    }

    #[test]
    fn growing_moves_records_only_to_the_new_part() {
        for key in 0..2000_u32 {
            for parts in 1..20 {
                let [before, after] = [parts, parts + 1].map(|parts| part_of(&key.to_be_bytes(), parts));
                assert!(after == before || after == parts, "{key} went from {before} to {after}");
            }
        }
    }
}
