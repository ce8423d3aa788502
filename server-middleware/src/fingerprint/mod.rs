//! The fingerprint that tells a retry from another request under the same key.
//!
//! Spelling that a client library may change between attempts does not count. Whatever does not parse, or
//! parses in more than one way, counts as bytes: a false 422 is safe, and a false replay is not.
//!
//! # Recipe 1
//!
//! A fingerprint is the SHA-256 of the items below. A *number* is LEB128, a *field* is its length as a number
//! and then its bytes, and a [`Tag`] is one byte that says how to read what follows.
//!
//! 1. The tag `Canonical` or `Exact`.
//! 2. The method and the path, a field each, as sent.
//! 3. The query: `Form` and its [`form`], or `Bytes` and a field. An absent query is an empty one.
//! 4. For each value of `Content-Encoding` and then of each listed header: `Header`, the name and the value.
//! 5. `MediaType` and the [`content_type`], or each value of `Content-Type` as in 4.
//! 6. The body: `Json` and its [`json`], `Form` and its [`form`], `Multipart` and its [`multipart`], or `Bytes`
//!    and a field. Before `Bytes`, a multipart type that has a boundary is repeated as in 4.
//!
//! [`exact`] takes the last choice in 3, 5 and 6. [`canonical`] parses a body only if it has no
//! `Content-Encoding` and one well-formed `Content-Type`, whose charset is UTF-8 or absent. [`opaque`] is the
//! tag `Opaque` and a field.
//!
//! Fingerprints are stored, so a change to any of them needs a new [`RECIPE`].

mod content_type;
mod form;
mod json;
mod multipart;
mod order;
mod rewrite;
mod sink;
#[cfg(test)]
mod tests;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, Method, Uri};

use self::content_type::ContentType;
pub(crate) use self::content_type::{Media, media};
use self::sink::{Sink, Tag};

/// The version of the recipe, stored beside each fingerprint.
pub(crate) const RECIPE: u8 = 1;

/// What counts of a request, besides its body.
pub(crate) struct Target<'a> {
    pub(crate) method: &'a Method,
    /// Only the path and the query count.
    pub(crate) uri: &'a Uri,
    pub(crate) headers: &'a HeaderMap,
    /// The headers that count, sorted and without repeats.
    pub(crate) listed: &'a [HeaderName],
}

/// The default fingerprint, which ignores spelling.
pub(crate) fn canonical(target: &Target<'_>, body: &[u8]) -> [u8; 32] {
    let mut sink = Sink::new();
    target.write_route(Tag::Canonical, &mut sink);
    if form::write(target.query(), &mut sink).is_none() {
        write_bytes(target.query(), &mut sink);
    }
    target.write_headers(&mut sink);
    if let Some(content_type) = ContentType::of(target.headers) {
        content_type.write(&mut sink);
        let readable = content_type.is_utf8() && !target.headers.contains_key(CONTENT_ENCODING);
        if !readable || write_parsed(&content_type, body, &mut sink).is_none() {
            // In a body that was not split, the boundary decides what the bytes mean.
            if content_type.boundary().is_some() {
                target.write_header(&CONTENT_TYPE, &mut sink);
            }
            write_bytes(body, &mut sink);
        }
    } else {
        target.write_header(&CONTENT_TYPE, &mut sink);
        write_bytes(body, &mut sink);
    }
    sink.finish()
}

/// The fingerprint in which the query, the content type and the body count as bytes.
pub(crate) fn exact(target: &Target<'_>, body: &[u8]) -> [u8; 32] {
    let mut sink = Sink::new();
    target.write_route(Tag::Exact, &mut sink);
    write_bytes(target.query(), &mut sink);
    target.write_headers(&mut sink);
    target.write_header(&CONTENT_TYPE, &mut sink);
    write_bytes(body, &mut sink);
    sink.finish()
}

/// The fingerprint of a message's payload, or of what a user's own function returned.
pub(crate) fn opaque(bytes: &[u8]) -> [u8; 32] {
    let mut sink = Sink::new();
    sink.tag(Tag::Opaque);
    sink.field(bytes);
    sink.finish()
}

impl Target<'_> {
    fn query(&self) -> &[u8] {
        self.uri.query().unwrap_or_default().as_bytes()
    }

    fn write_route(&self, recipe: Tag, sink: &mut Sink) {
        sink.tag(recipe);
        sink.field(self.method.as_str().as_bytes());
        sink.field(self.uri.path().as_bytes());
    }

    fn write_headers(&self, sink: &mut Sink) {
        self.write_header(&CONTENT_ENCODING, sink);
        for name in self.listed {
            self.write_header(name, sink);
        }
    }

    /// An absent header adds nothing, so listing one more does not refuse the retries that never send it.
    fn write_header(&self, name: &HeaderName, sink: &mut Sink) {
        for value in self.headers.get_all(name) {
            sink.tag(Tag::Header);
            sink.field(name.as_str().as_bytes());
            sink.field(value.as_bytes());
        }
    }
}

/// Leaves `sink` as it was if the body has to count as bytes.
fn write_parsed(content_type: &ContentType<'_>, body: &[u8], sink: &mut Sink) -> Option<()> {
    match content_type.media() {
        Media::Json => json::write(body, sink),
        Media::Form => form::write(body, sink),
        Media::Multipart => multipart::write(body, content_type.boundary()?, sink),
        Media::Grpc | Media::Other => None,
    }
}

fn write_bytes(bytes: &[u8], sink: &mut Sink) {
    sink.tag(Tag::Bytes);
    sink.field(bytes);
}
