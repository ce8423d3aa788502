//! Tells a rerun of a named operation from a different payload under its name.
//!
//! A rerun spells its request afresh: a `HashMap` has another order, a multipart form another boundary.
//! Neither counts. What does not parse in exactly one way is compared as bytes.

use std::fmt;

use http::header::CONTENT_TYPE;
use reqwest::Url;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::Frozen;

/// Each level reads its text again, so this bounds the time as well as the stack.
const MAX_DEPTH: usize = 32;

pub(crate) type Fingerprint = [u8; 32];

impl Frozen {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        of(self.method.as_str(), &self.url, content_type, &self.body)
    }
}

fn of(method: &str, url: &Url, content_type: &str, body: &[u8]) -> Fingerprint {
    let (media_type, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
    let media_type = media_type.trim().to_ascii_lowercase();
    let mut hash = Hash::default();
    hash.put(b'm', method);
    hash.put(b'p', url.path());
    hash.pairs(url.query().unwrap_or_default().as_bytes());
    hash.put(b't', &media_type);
    let is_json = media_type == "application/json" || media_type.ends_with("+json");
    if media_type == "application/x-www-form-urlencoded" {
        hash.pairs(body);
    } else if let Some(delimiter) = delimiter(parameters).filter(|_| media_type.starts_with("multipart/")) {
        hash.parts(body, delimiter.as_bytes());
    } else if let Some(tree) = is_json.then(|| json(body)).flatten() {
        hash.put(b'j', tree);
    } else {
        hash.put(b'b', body);
    }
    hash.0.finalize().into()
}

fn delimiter(parameters: &str) -> Option<String> {
    let mut pairs = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, boundary) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("boundary"))?;
    Some(format!("--{}", boundary.trim().trim_matches('"')))
}

fn json(body: &[u8]) -> Option<Fingerprint> {
    let mut hash = Hash::default();
    hash.json(serde_json::from_slice(body).ok()?, 0)?;
    Some(hash.0.finalize().into())
}

#[derive(Default)]
struct Hash(Sha256);

impl Hash {
    fn put(&mut self, tag: u8, bytes: impl AsRef<[u8]>) {
        self.0.update([tag]);
        self.0.update((bytes.as_ref().len() as u64).to_be_bytes());
        self.0.update(bytes);
    }

    fn pairs(&mut self, encoded: &[u8]) {
        let mut pairs: Vec<_> = form_urlencoded::parse(encoded).collect();
        // Decoding replaces what is not UTF-8, and would make different values equal.
        if pairs.iter().any(|(name, value)| name.contains('\u{FFFD}') || value.contains('\u{FFFD}')) {
            return self.put(b'b', encoded);
        }
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in pairs {
            self.put(b'n', name.as_bytes());
            self.put(b'v', value.as_bytes());
        }
    }

    fn parts(&mut self, body: &[u8], delimiter: &[u8]) {
        for line in body.split_inclusive(|&byte| byte == b'\n') {
            match line.strip_prefix(delimiter) {
                Some(rest) => self.put(b'-', rest),
                None => self.put(b'l', line),
            }
        }
    }

    /// Numbers are compared by their text, since `f64` would make large ones equal.
    fn json(&mut self, value: &RawValue, depth: usize) -> Option<()> {
        let text = value.get();
        match text.as_bytes().first()? {
            b'{' | b'[' if depth == MAX_DEPTH => self.put(b'b', text),
            b'{' => {
                let mut members = serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()?;
                members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                    return None;
                }
                self.put(b'{', (members.len() as u64).to_be_bytes());
                for (name, value) in members {
                    self.put(b'n', name);
                    self.json(value, depth + 1)?;
                }
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                self.put(b'[', (items.len() as u64).to_be_bytes());
                items.into_iter().try_for_each(|item| self.json(item, depth + 1))?;
            }
            b'"' => self.put(b'"', serde_json::from_str::<String>(text).ok()?),
            _ => self.put(b'#', text),
        }
        Some(())
    }
}

/// Reads an object's members and keeps repeated ones, which a map would hide.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = "application/json";
    const FORM: &str = "application/x-www-form-urlencoded";

    fn body(content_type: &str, body: &str) -> Fingerprint {
        of("POST", &"http://localhost/pay".parse().unwrap(), content_type, body.as_bytes())
    }

    #[test]
    fn spelling_does_not_count() {
        let respelled = body("Application/JSON; charset=utf-8", r#" { "b":["\u0078"], "a":1 }"#);
        assert_eq!(body(JSON, r#"{"a":1,"b":["x"]}"#), respelled);
        assert_eq!(body(FORM, "a=1&b=x+y"), body(FORM, "b=x%20y&a=1"));
        let multipart = |it: &str, value: &str| {
            body(
                &format!("multipart/form-data; boundary={it}"),
                &format!("--{it}\r\n\r\n{value}\r\n--{it}--"),
            )
        };
        assert_eq!(multipart("one", "1"), multipart("two", "1"));
        assert_ne!(multipart("one", "1"), multipart("one", "2"));
    }

    #[test]
    fn meaning_counts() {
        let deep = |core: &str| format!("{}{core}{}", "[".repeat(10_000), "]".repeat(10_000));
        for (content_type, one, other) in [
            (JSON, "12345678901234567890123", "12345678901234567890124"),
            (JSON, "[1,2]", "[2,1]"),
            (JSON, "[[1],2]", "[[1,2]]"),
            (JSON, "1", "\"1\""),
            (JSON, r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#),
            (JSON, &deep("1"), &deep("2")),
            (FORM, "a=1&a=2", "a=2&a=1"),
            (FORM, "a=%FF", "a=%FE"),
        ] {
            assert_ne!(body(content_type, one), body(content_type, other), "{one:.40}");
        }
    }
}
