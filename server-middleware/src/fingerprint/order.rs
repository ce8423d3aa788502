//! Puts JSON members and form parameters in an order that depends on their names alone.
//!
//! Entries go by the [`rank`] of their name, then by its bytes, then as they were sent. Names often share a
//! long prefix, and sorting integers is several times faster than comparing those. Names that were chosen to
//! share a rank only lose that gain.

use std::ops::Range;

use super::rewrite::{WORD, word_at};

/// The number of entries from which counting is faster than comparing.
const RADIX_SORT_FROM: usize = 512;

/// A named stretch of text, which begins with its name and ends where the next entry starts.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) start: u32,
    pub(super) name_end: u32,
}

impl Entry {
    /// Positions in a rewriter's buffer fit in 32 bits.
    pub(super) fn new(start: usize, name_end: usize) -> Self {
        Self { start: start as u32, name_end: name_end as u32 }
    }

    pub(super) fn name(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.name_end as usize]
    }
}

/// The order of some entries. It can be used again, to save allocations.
#[derive(Default)]
pub(super) struct Order {
    /// A rank in the high half, and an entry's index in the low half.
    keys: Vec<u64>,
}

impl Order {
    /// Sorts `entries`, and says whether a name is repeated. `text` goes on for a word after the last name.
    #[inline]
    pub(super) fn sort(&mut self, entries: &[Entry], text: &[u8]) -> bool {
        self.keys.clear();
        self.keys.reserve(entries.len());
        for (index, &entry) in (0..).zip(entries) {
            self.keys.push(u64::from(rank(entry, text)) << 32 | index);
        }
        if self.keys.len() < RADIX_SORT_FROM {
            self.keys.sort_unstable();
        } else {
            radix_sort(&mut self.keys);
        }

        let name = |&key: &u64| entries[key as u32 as usize].name(text);
        let mut repeated = false;
        for tied in self.keys.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tied| tied.len() > 1) {
            tied.sort_by_key(name);
            repeated = repeated || tied.windows(2).any(|pair| name(&pair[0]) == name(&pair[1]));
        }
        repeated
    }

    /// Where the text of each entry lies, in order. The last one that was sent ends at `end`.
    pub(super) fn spans(&self, entries: &[Entry], end: usize) -> impl Iterator<Item = Range<usize>> {
        self.keys.iter().map(move |&key| {
            let index = key as u32 as usize;
            entries[index].start as usize..entries.get(index + 1).map_or(end, |next| next.start as usize)
        })
    }
}

/// Sorts by rank, 11 bits at a time. Keys of one rank keep their order.
#[inline(never)]
fn radix_sort(keys: &mut Vec<u64>) {
    const DIGITS: usize = 1 << 11;
    let mut sorted = vec![0; keys.len()];
    for shift in [32, 43, 54] {
        let digit = |key: u64| (key >> shift) as usize % DIGITS;
        let mut places = [0_u32; DIGITS];
        keys.iter().for_each(|&key| places[digit(key)] += 1);
        let mut total = 0;
        for place in &mut places {
            total += std::mem::replace(place, total);
        }
        for &key in keys.iter() {
            let place = &mut places[digit(key)];
            sorted[*place as usize] = key;
            *place += 1;
        }
        std::mem::swap(keys, &mut sorted);
    }
}

/// Mixes the name's little-endian words, the last of which holds 0 to 7 bytes and is filled up with zeros.
#[inline]
fn rank(entry: Entry, text: &[u8]) -> u32 {
    let mix = |state: u64, word: u64| (state.rotate_left(29) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let (mut position, end) = (entry.start as usize, entry.name_end as usize);
    let mut state = 0;
    while position + WORD <= end {
        state = mix(state, word_at(text, position));
        position += WORD;
    }
    let last = word_at(text, position) & ((1 << (8 * (end - position))) - 1);
    (mix(state, last) >> 32) as u32
}
