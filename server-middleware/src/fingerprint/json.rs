//! The canonical form of JSON, written as one field.
//!
//! - White space goes. Numbers, `true`, `false`, `null` and the punctuation of arrays stay as they are.
//! - A string is `"`, its text with escapes decoded, and the byte FF, which UTF-8 never holds.
//! - A member is its *name* (`{` and the decoded text), FF and its value. An object is its members in
//!   [order](super::order), and `}`.
//! - Members that come to more than [`INLINE_LIMIT`] bytes are replaced by `#` and their SHA-256. So sorting an
//!   object moves a bounded number of bytes, however much is nested in it.
//!
//! There is no such form for what RFC 8259 does not allow, for a lone surrogate, for a repeated member, or for
//! nesting deeper than [`DEPTH_LIMIT`].

use super::order::{Entry, Order};
use super::rewrite::{self, Rewriter, below, copy_loosely, equal};
use super::sink::{Sink, Tag};

const DEPTH_LIMIT: usize = 128;
const INLINE_LIMIT: usize = 512;
const END_OF_STRING: u8 = 0xFF;

/// Writes the canonical form of `body`, or nothing if it has none.
pub(super) fn write(body: &[u8], sink: &mut Sink) -> Option<()> {
    str::from_utf8(body).ok()?;
    let mut buffer = rewrite::buffer(body, 0)?;
    let length = document(&mut buffer)?;
    sink.tag(Tag::Json);
    sink.field(&buffer[..length]);
    Some(())
}

/// An array or object that has not ended yet.
#[derive(Clone, Copy)]
enum Open {
    Array,
    Object { first_member: u32 },
}

/// Rewrites a whole document, and returns its new length.
fn document(buffer: &mut [u8]) -> Option<usize> {
    let json = &mut Rewriter::new(buffer);
    let mut open = [Open::Array; DEPTH_LIMIT];
    let mut depth = 0;
    let mut objects = Objects::new();
    loop {
        match take_token(json) {
            b'"' => {
                json.put(b'"');
                string(json)?;
            }
            b'[' => {
                *open.get_mut(depth)? = Open::Array;
                json.put(b'[');
                if peek_token(json) != b']' {
                    depth += 1;
                    continue;
                }
                copy(json);
            }
            b'{' => {
                *open.get_mut(depth)? = Open::Object { first_member: objects.members.len() as u32 };
                if peek_token(json) != b'}' {
                    depth += 1;
                    objects.members.push(name(json)?);
                    continue;
                }
                copy(json);
            }
            b't' => literal(json, b"true")?,
            b'f' => literal(json, b"false")?,
            b'n' => literal(json, b"null")?,
            first => number(json, first)?,
        }

        // A value has ended. Close what ends with it, up to where the next value starts.
        loop {
            if depth == 0 {
                peek_token(json);
                return json.is_done().then_some(json.written);
            }
            match (open[depth - 1], take_token(json)) {
                (Open::Array, b',') => break json.put(b','),
                (Open::Array, b']') => json.put(b']'),
                (Open::Object { .. }, b',') => break objects.members.push(name(json)?),
                (Open::Object { first_member }, b'}') => {
                    json.written = objects.close(first_member as usize, json.text, json.written)?;
                    json.put(b'}');
                }
                _ => return None,
            }
            depth -= 1;
        }
    }
}

/// The members of all open objects, outermost first, and the room to sort them.
struct Objects {
    members: Vec<Entry>,
    order: Order,
    unsorted: [u8; INLINE_LIMIT],
}

impl Objects {
    fn new() -> Self {
        Self { members: Vec::with_capacity(32), order: Order::default(), unsorted: [0; INLINE_LIMIT] }
    }

    /// Sorts the innermost object, whose text ends at `end`, and returns where it ends now.
    fn close(&mut self, first_member: usize, text: &mut [u8], mut end: usize) -> Option<usize> {
        let members = &self.members[first_member..];
        let start = members[0].start as usize;
        if members.len() > 1 || end - start > INLINE_LIMIT {
            if self.order.sort(members, text) {
                return None;
            }
            let spans = self.order.spans(members, end);
            if end - start <= INLINE_LIMIT {
                copy_loosely(&text[start..], &mut self.unsorted, end - start);
                let mut position = start;
                for span in spans {
                    copy_loosely(&self.unsorted[span.start - start..], &mut text[position..], span.len());
                    position += span.len();
                }
            } else {
                let mut sink = Sink::new();
                spans.for_each(|span| sink.bytes(&text[span]));
                let digest = sink.finish();
                end = start + 1 + digest.len();
                text[start] = b'#';
                text[start + 1..end].copy_from_slice(&digest);
            }
        }
        self.members.truncate(first_member);
        Some(end)
    }
}

#[inline(always)]
fn peek_token(json: &mut Rewriter<'_>) -> u8 {
    loop {
        let byte = json.peek();
        if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
            return byte;
        }
        json.read += 1;
    }
}

#[inline(always)]
fn take_token(json: &mut Rewriter<'_>) -> u8 {
    let byte = peek_token(json);
    json.read += 1;
    byte
}

#[inline(always)]
fn copy(json: &mut Rewriter<'_>) {
    let byte = json.take();
    json.put(byte);
}

/// Rewrites a member up to its value.
#[inline(always)]
fn name(json: &mut Rewriter<'_>) -> Option<Entry> {
    let start = json.written;
    (take_token(json) == b'"').then(|| json.put(b'{'))?;
    string(json)?;
    (take_token(json) == b':').then(|| Entry::new(start, json.written - 1))
}

/// Rewrites a string after its opening quote.
#[inline(always)]
fn string(json: &mut Rewriter<'_>) -> Option<()> {
    loop {
        match json.copy_until(|word| equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) {
            b'"' => break,
            b'\\' => escape(json)?,
            _ => return None,
        }
    }
    json.put(END_OF_STRING);
    Some(())
}

#[inline(always)]
fn escape(json: &mut Rewriter<'_>) -> Option<()> {
    let byte = match json.take() {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'b' => 0x08,
        b'f' => 0x0C,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'u' => return unicode_escape(json),
        _ => return None,
    };
    json.put(byte);
    Some(())
}

#[inline(always)]
fn unicode_escape(json: &mut Rewriter<'_>) -> Option<()> {
    let mut code = json.take_hex(4)?;
    if (0xD800..0xDC00).contains(&code) && [json.take(), json.take()] == *b"\\u" {
        let low = json.take_hex(4).filter(|low| (0xDC00..0xE000).contains(low))?;
        code = 0x1_0000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    // A surrogate that is still alone is no `char`.
    json.written += char::from_u32(code)?.encode_utf8(&mut json.text[json.written..]).len();
    Some(())
}

/// Copies `word`, whose first byte has been taken.
#[inline(always)]
fn literal(json: &mut Rewriter<'_>, word: &[u8]) -> Option<()> {
    json.text[json.read..].starts_with(&word[1..]).then(|| {
        json.read += word.len() - 1;
        json.put_all(word);
    })
}

/// Copies a number, whose `first` byte has been taken.
#[inline(always)]
fn number(json: &mut Rewriter<'_>, mut first: u8) -> Option<()> {
    if first == b'-' {
        json.put(first);
        first = json.take();
    }
    first.is_ascii_digit().then(|| json.put(first))?;
    if first != b'0' {
        digits(json);
    }
    if json.peek() == b'.' {
        copy(json);
        json.peek().is_ascii_digit().then(|| digits(json))?;
    }
    if matches!(json.peek(), b'e' | b'E') {
        copy(json);
        if matches!(json.peek(), b'+' | b'-') {
            copy(json);
        }
        json.peek().is_ascii_digit().then(|| digits(json))?;
    }
    Some(())
}

#[inline(always)]
fn digits(json: &mut Rewriter<'_>) {
    while json.peek().is_ascii_digit() {
        copy(json);
    }
}
