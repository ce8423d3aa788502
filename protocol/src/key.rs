use std::fmt;
use std::str::FromStr;

use http::HeaderValue;

/// An idempotency key: 1 to 255 printable ASCII characters, not all of them spaces. Case counts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(HeaderValue);

/// Why some text is not a [`Key`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidKey {
    /// Nothing but spaces, or nothing at all.
    #[error("the key is empty or blank")]
    Blank,
    /// Longer than [`Key::MAX_LEN`].
    #[error("the key is longer than 255 characters")]
    TooLong,
    /// Holds a control character or one outside ASCII.
    #[error("the key holds a character that is not printable ASCII")]
    NotPrintable,
    /// Starts with a quote, and is not an RFC 9651 string.
    #[error("the key starts with a quote but is not an RFC 9651 string")]
    Malformed,
    /// The request gives more than one.
    #[error("the request gives more than one key")]
    Repeated,
}

impl Key {
    /// The most characters that a key may have.
    pub const MAX_LEN: usize = 255;

    /// Takes `text` as it stands: quotes are part of the key.
    pub fn new(text: impl AsRef<[u8]>) -> Result<Self, InvalidKey> {
        check(text.as_ref())?;
        HeaderValue::from_bytes(text.as_ref()).map(Self).map_err(|_| InvalidKey::NotPrintable)
    }

    /// Reads a header's value, bare or as an RFC 9651 string. Both spellings give one key.
    pub fn from_header(value: &HeaderValue) -> Result<Self, InvalidKey> {
        let text = value.as_bytes().trim_ascii();
        if text.starts_with(b"\"") {
            let item: sfv::Item = sfv::Parser::new(text).parse().map_err(|_| InvalidKey::Malformed)?;
            Self::new(item.bare_item.as_string().ok_or(InvalidKey::Malformed)?.as_str())
        } else if text.len() == value.len() {
            check(text).map(|()| Self(value.clone()))
        } else {
            Self::new(text)
        }
    }

    /// Spells the key for a header: bare, unless it would then be read as another key.
    pub fn into_header(self) -> HeaderValue {
        if !matches!(self.as_bytes(), [b'"' | b' ', ..] | [.., b' ']) {
            return self.0;
        }
        let quoted = format!("\"{}\"", self.as_str().replace('\\', "\\\\").replace('"', "\\\""));
        HeaderValue::try_from(quoted).expect("a key is printable ASCII")
    }

    /// The key's characters.
    pub fn as_str(&self) -> &str {
        self.0.to_str().expect("a key is printable ASCII")
    }

    /// The key's characters, as bytes.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

fn check(text: &[u8]) -> Result<(), InvalidKey> {
    if text.len() > Key::MAX_LEN {
        Err(InvalidKey::TooLong)
    } else if !text.iter().fold(true, |printable, byte| printable & (b' '..=b'~').contains(byte)) {
        Err(InvalidKey::NotPrintable)
    } else if text.iter().all(|&byte| byte == b' ') {
        Err(InvalidKey::Blank)
    } else {
        Ok(())
    }
}

impl FromStr for Key {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        Self::new(text)
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: &[u8]) -> Result<Key, InvalidKey> {
        Key::from_header(&HeaderValue::from_bytes(value).unwrap())
    }

    #[test]
    fn bare_quoted_and_padded_are_one_key() {
        for spelling in [&b"a b"[..], b"\"a b\"", b"  a b\t", b"\"a b\";tries=2"] {
            assert_eq!(read(spelling), Key::new("a b"));
        }
        assert_ne!(read(b"a"), read(b"A"));
    }

    #[test]
    fn each_bad_key_names_its_fault() {
        assert_eq!(read(b""), Err(InvalidKey::Blank));
        assert_eq!(read(b"\"  \""), Err(InvalidKey::Blank));
        assert_eq!(read(&[b'k'; 256]), Err(InvalidKey::TooLong));
        assert_eq!(read("clé".as_bytes()), Err(InvalidKey::NotPrintable));
        assert_eq!(read(b"a\tb"), Err(InvalidKey::NotPrintable));
        assert_eq!(read(b"\"open"), Err(InvalidKey::Malformed));
        assert_eq!(read(b"\"a\", \"b\""), Err(InvalidKey::Malformed));
    }

    #[test]
    fn every_key_survives_its_header() {
        for text in ["plain", " lead", "trail ", "\"quoted\"", "\"a\\b", "in\"side", &"\"".repeat(255)] {
            let key = Key::new(text).unwrap();
            assert_eq!(Key::from_header(&key.clone().into_header()), Ok(key));
        }
    }
}
