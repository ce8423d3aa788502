//! Reads `Content-Type`.
//!
//! Its canonical form is `type/subtype` as a field, the number of parameters, and a field for the name and for
//! the value of each, sorted by name. Quotes go, and all is in lower case except values other than the charset.
//! A UTF-8 charset and a multipart type's boundary are left out.
//!
//! There is no such form for a repeated header, a repeated parameter, or what RFC 9110 does not allow. Nor is
//! there for a backslash in quotes, which only some parsers take for an escape.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::sink::{Sink, Tag};

/// The kinds of body that the layer tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Media {
    /// `application/json` and every `+json` type.
    Json,
    /// `application/x-www-form-urlencoded`.
    Form,
    /// Every `multipart` type.
    Multipart,
    /// `application/grpc` and `application/grpc-web`, in any encoding.
    Grpc,
    Other,
}

/// The kind of body that the first `Content-Type` names, whatever its parameters are.
pub(crate) fn media(headers: &HeaderMap) -> Media {
    headers.get(CONTENT_TYPE).map_or(Media::Other, |value| classify(split_essence(value.as_bytes()).0))
}

/// Splits `type/subtype` from the parameters.
fn split_essence(value: &[u8]) -> (&[u8], &[u8]) {
    let (essence, parameters) = value.split_at(memchr::memchr(b';', value).unwrap_or(value.len()));
    (essence.trim_ascii(), parameters)
}

fn classify(essence: &[u8]) -> Media {
    let after = |prefix: &[u8]| {
        essence
            .split_at_checked(prefix.len())
            .filter(|(head, _)| head.eq_ignore_ascii_case(prefix))
            .map(|(_, rest)| rest)
    };
    if essence.eq_ignore_ascii_case(b"application/json") {
        Media::Json
    } else if essence.eq_ignore_ascii_case(b"application/x-www-form-urlencoded") {
        Media::Form
    } else if matches!(after(b"application/grpc"), Some([] | [b'+' | b'-', ..])) {
        Media::Grpc
    } else if after(b"multipart/").is_some() {
        Media::Multipart
    } else if essence.last_chunk::<5>().is_some_and(|suffix| suffix.eq_ignore_ascii_case(b"+json")) {
        Media::Json
    } else {
        Media::Other
    }
}

/// A `Content-Type` that can be read in one way only.
pub(super) struct ContentType<'a> {
    essence: &'a [u8],
    media: Media,
    boundary: Option<&'a [u8]>,
    /// Those that count, sorted by name.
    parameters: Vec<(Vec<u8>, Vec<u8>)>,
}

impl<'a> ContentType<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(CONTENT_TYPE).iter();
        let (Some(value), None) = (values.next(), values.next()) else { return None };
        let (essence, mut rest) = split_essence(value.as_bytes());
        let (_, subtype) = token(essence)?;
        token(subtype.strip_prefix(b"/")?).filter(|(_, rest)| rest.is_empty())?;

        let mut this = Self { essence, media: classify(essence), boundary: None, parameters: Vec::new() };
        let mut has_charset = false;
        while !rest.is_empty() {
            rest = rest.strip_prefix(b";")?.trim_ascii_start();
            let Some((name, after_name)) = token(rest) else { continue };
            let (value, after_value) = parameter_value(after_name.strip_prefix(b"=")?)?;
            rest = after_value.trim_ascii_start();
            if name.eq_ignore_ascii_case(b"charset") {
                if std::mem::replace(&mut has_charset, true) {
                    return None;
                }
                if !value.eq_ignore_ascii_case(b"utf-8") && !value.eq_ignore_ascii_case(b"utf8") {
                    this.parameters.push((name.to_ascii_lowercase(), value.to_ascii_lowercase()));
                }
            } else if this.media == Media::Multipart && name.eq_ignore_ascii_case(b"boundary") {
                if value.is_empty() || this.boundary.replace(value).is_some() {
                    return None;
                }
            } else {
                this.parameters.push((name.to_ascii_lowercase(), value.to_vec()));
            }
        }
        this.parameters.sort_unstable();
        this.parameters.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(this)
    }

    pub(super) fn media(&self) -> Media {
        self.media
    }

    pub(super) fn boundary(&self) -> Option<&'a [u8]> {
        self.boundary
    }

    /// In other charsets, a byte that looks like a quote or a backslash may be half of a character.
    pub(super) fn is_utf8(&self) -> bool {
        self.parameters.iter().all(|(name, _)| name != b"charset")
    }

    pub(super) fn write(&self, sink: &mut Sink) {
        sink.tag(Tag::MediaType);
        if self.essence.iter().any(u8::is_ascii_uppercase) {
            sink.field(&self.essence.to_ascii_lowercase());
        } else {
            sink.field(self.essence);
        }
        sink.number(self.parameters.len());
        for (name, value) in &self.parameters {
            sink.field(name);
            sink.field(value);
        }
    }
}

/// Splits off the token that `text` starts with.
fn token(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let in_token = |byte: &&u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    Some(text.split_at(text.iter().take_while(in_token).count())).filter(|(token, _)| !token.is_empty())
}

/// Splits off the token or quoted string that `text` starts with.
fn parameter_value(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let Some(quoted) = text.strip_prefix(b"\"") else { return token(text) };
    let (value, rest) = quoted.split_at(memchr::memchr2(b'"', b'\\', quoted)?);
    Some((value, rest.strip_prefix(b"\"")?))
}
