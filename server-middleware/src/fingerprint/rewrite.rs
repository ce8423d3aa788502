//! Rewrites text into a form that is no longer, inside one buffer and a word at a time.

/// The bytes that are read, tested and copied in one step.
pub(super) const WORD: usize = 8;

/// The room before and after the input. It lets a whole word be read or written at any position.
pub(super) const MARGIN: usize = 32;

/// The value of each hexadecimal digit. Any other byte is -1, which turns the whole number negative.
const HEX: [i8; 256] = {
    let mut values = [-1; 256];
    let mut value = 0;
    while value < 16 {
        values[b"0123456789abcdef"[value] as usize] = value as i8;
        values[b"0123456789ABCDEF"[value] as usize] = value as i8;
        value += 1;
    }
    values
};

/// Lays `input` out for a [`Rewriter`], followed by `stop` bytes, at which the caller's scans must end.
///
/// Refuses an input whose positions do not fit in 32 bits.
pub(super) fn buffer(input: &[u8], stop: u8) -> Option<Vec<u8>> {
    let length = input.len() + 2 * MARGIN;
    u32::try_from(length).ok()?;
    let mut buffer = Vec::with_capacity(length);
    buffer.extend_from_slice(&[0; MARGIN]);
    buffer.extend_from_slice(input);
    buffer.extend_from_slice(&[stop; MARGIN]);
    Some(buffer)
}

/// Two cursors in a [`buffer`]. Callers write no more than they have read, so output never overtakes input.
pub(super) struct Rewriter<'a> {
    pub(super) text: &'a mut [u8],
    pub(super) read: usize,
    pub(super) written: usize,
}

// Forced inlining keeps the cursors in registers.
impl<'a> Rewriter<'a> {
    pub(super) fn new(buffer: &'a mut [u8]) -> Self {
        Self { text: buffer, read: MARGIN, written: 0 }
    }

    #[inline(always)]
    pub(super) fn is_done(&self) -> bool {
        self.read + MARGIN >= self.text.len()
    }

    #[inline(always)]
    pub(super) fn peek(&self) -> u8 {
        self.text[self.read]
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> u8 {
        self.read += 1;
        self.text[self.read - 1]
    }

    /// Takes a number of so many hexadecimal digits.
    #[inline(always)]
    pub(super) fn take_hex(&mut self, digits: usize) -> Option<u32> {
        let text = &self.text[self.read..self.read + digits];
        self.read += digits;
        text.iter().fold(0, |number, &digit| number << 4 | i32::from(HEX[usize::from(digit)])).try_into().ok()
    }

    #[inline(always)]
    pub(super) fn put(&mut self, byte: u8) {
        self.text[self.written] = byte;
        self.written += 1;
    }

    #[inline(always)]
    pub(super) fn put_all(&mut self, bytes: &[u8]) {
        self.text[self.written..self.written + bytes.len()].copy_from_slice(bytes);
        self.written += bytes.len();
    }

    /// Copies up to the first byte that `stops` marks, and takes that byte.
    #[inline(always)]
    pub(super) fn copy_until(&mut self, stops: impl Fn(u64) -> u64) -> u8 {
        loop {
            let word = word_at(self.text, self.read);
            self.text[self.written..self.written + WORD].copy_from_slice(&word.to_le_bytes());
            let marks = stops(word);
            if marks != 0 {
                let plain = marks.trailing_zeros() as usize / 8;
                self.read += plain;
                self.written += plain;
                return self.take();
            }
            self.read += WORD;
            self.written += WORD;
        }
    }
}

/// Copies `length` bytes, and may overwrite a [`MARGIN`] after them: a fixed length needs no call to `memcpy`.
#[inline(always)]
pub(super) fn copy_loosely(from: &[u8], to: &mut [u8], length: usize) {
    match (from.first_chunk::<MARGIN>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if length <= MARGIN => *to = *from,
        _ => to[..length].copy_from_slice(&from[..length]),
    }
}

/// The word that starts at `position`, with its first byte lowest.
#[inline(always)]
pub(super) fn word_at(text: &[u8], position: usize) -> u64 {
    let mut word = [0; WORD];
    word.copy_from_slice(&text[position..position + WORD]);
    u64::from_le_bytes(word)
}

const EACH_BYTE: u64 = u64::MAX / 0xFF;

/// Marks the first byte of `word` that is below the ASCII byte `limit`. Marks after the first mean nothing.
#[inline(always)]
pub(super) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(EACH_BYTE * u64::from(limit)) & !word & (EACH_BYTE * 0x80)
}

/// Marks the first `byte` in `word`. Marks after the first mean nothing.
#[inline(always)]
pub(super) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (EACH_BYTE * u64::from(byte)), 1)
}
