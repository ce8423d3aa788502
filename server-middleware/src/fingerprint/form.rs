//! The canonical form of a query or a URL-encoded body, written as one field.
//!
//! - A parameter is its name, `=` and its value if it has an `=`, and `&`. Empty parameters go.
//! - `+` and percent-escapes are decoded to bytes, never to text. A decoded `%` or `&`, or `=` in a name, gets
//!   a `%` in front.
//! - Parameters are in [order](super::order), so those of one name stay as they were sent.
//! - `[]` appends to a list, so the meaning of `a[][x]=1&a[][y]=2` depends on its order. Once a name holds `[]`,
//!   all names with its *root* (the text before the first `[`) are ordered as that root.
//!
//! There is no such form if a `%` lacks its two hexadecimal digits, since parsers differ on that.

use std::collections::HashSet;

use super::order::{Entry, Order};
use super::rewrite::{self, Rewriter, equal};
use super::sink::{Sink, Tag};

/// Writes the canonical form of `form`, or nothing if it has none.
pub(super) fn write(form: &[u8], sink: &mut Sink) -> Option<()> {
    // Most requests have no query, and should not allocate for it.
    if form.is_empty() {
        sink.tag(Tag::Form);
        sink.field(form);
        return Some(());
    }
    let mut text = rewrite::buffer(form, b'&')?;
    let (mut parameters, length) = decode(&mut text)?;
    group_lists(&mut parameters, &text[..length]);
    let mut order = Order::default();
    order.sort(&parameters, &text);
    sink.tag(Tag::Form);
    sink.number(length);
    order.spans(&parameters, length).for_each(|span| sink.bytes(&text[span]));
    Some(())
}

/// Rewrites every parameter, and returns them with their total length.
fn decode(buffer: &mut [u8]) -> Option<(Vec<Entry>, usize)> {
    let form = &mut Rewriter::new(buffer);
    let mut parameters = Vec::with_capacity(32);
    while !form.is_done() {
        let start = form.written;
        let has_value = decode_until(form, b'=')? == b'=';
        let name_end = form.written;
        if has_value {
            form.put(b'=');
            decode_until(form, b'&')?;
        }
        if form.written > start {
            form.put(b'&');
            parameters.push(Entry::new(start, name_end));
        }
    }
    Some((parameters, form.written))
}

/// Decodes up to `end` or `&`, and returns the one that it met.
#[inline(always)]
fn decode_until(form: &mut Rewriter<'_>, end: u8) -> Option<u8> {
    loop {
        match form
            .copy_until(|word| equal(word, end) | equal(word, b'&') | equal(word, b'+') | equal(word, b'%'))
        {
            b'+' => form.put(b' '),
            b'%' => {
                let byte = form.take_hex(2)? as u8;
                if byte == end || byte == b'&' || byte == b'%' {
                    form.put(b'%');
                }
                form.put(byte);
            }
            met => return Some(met),
        }
    }
}

/// Cuts the names that share a root with a list down to that root.
fn group_lists(parameters: &mut [Entry], text: &[u8]) {
    let root = |parameter: Entry| parameter.name(text).split(|&byte| byte == b'[').next().unwrap_or_default();
    let is_list = |parameter: &Entry| parameter.name(text).windows(2).any(|pair| pair == b"[]");
    let lists: HashSet<_> = parameters.iter().copied().filter(is_list).map(root).collect();
    if lists.is_empty() {
        return;
    }
    for parameter in parameters {
        let root = root(*parameter);
        if lists.contains(root) {
            parameter.name_end = parameter.start + root.len() as u32;
        }
    }
}
