//! What a body means to other parsers: serde_json and form_urlencoded.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Json {
    /// A number, `true`, `false` or `null`, by its text.
    Bare(String),
    String(String),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

/// `None` if the body has to count as bytes.
pub(super) fn json(body: &[u8]) -> Option<Json> {
    value(serde_json::from_str(str::from_utf8(body).ok()?).ok()?, 0)
}

fn value(raw: &RawValue, depth: usize) -> Option<Json> {
    let text = raw.get();
    Some(match text.as_bytes()[0] {
        b'[' | b'{' if depth == 128 => return None,
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Json::Array(items.into_iter().map(|item| value(item, depth + 1)).collect::<Option<_>>()?)
        }
        b'{' => {
            Json::Object(serde_json::Deserializer::from_str(text).deserialize_map(Members { depth }).ok()?)
        }
        b'"' => Json::String(serde_json::from_str(text).ok()?),
        _ => Json::Bare(text.to_owned()),
    })
}

struct Members {
    depth: usize,
}

impl<'de> Visitor<'de> for Members {
    type Value = BTreeMap<String, Json>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = BTreeMap::new();
        while let Some((name, raw)) = map.next_entry()? {
            let value = value(raw, self.depth + 1).ok_or_else(|| Error::custom("doubtful value"))?;
            if members.insert(name, value).is_some() {
                return Err(Error::custom("repeated member"));
            }
        }
        Ok(members)
    }
}

/// Names and values with one `char` for each byte, in the order that counts.
pub(super) type Form = Vec<(String, Option<String>)>;

/// `None` if the body has to count as bytes.
pub(super) fn form(body: &[u8]) -> Option<Form> {
    // form_urlencoded decodes to UTF-8 and loses what is not, so each byte goes in as a Latin-1 character.
    let mut pieces = body.split(|&byte| byte == b'%');
    let latin1 = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let mut text = latin1(pieces.next()?);
    for piece in pieces {
        let (digits, rest) =
            piece.split_at_checked(2).filter(|(digits, _)| digits.iter().all(u8::is_ascii_hexdigit))?;
        match u8::from_str_radix(&latin1(digits), 16).ok()? {
            byte @ 0x80.. => text.push(byte.into()),
            _ => text += &format!("%{}", latin1(digits)),
        }
        text += &latin1(rest);
    }

    let has_values =
        text.split('&').filter(|parameter| !parameter.is_empty()).map(|parameter| parameter.contains('='));
    let mut form: Form = form_urlencoded::parse(text.as_bytes())
        .zip(has_values)
        .map(|((name, value), has_value)| (name.into(), has_value.then(|| value.into())))
        .collect();
    let root = |name: &str| name.split('[').next().unwrap().to_owned();
    let lists: Vec<_> =
        form.iter().filter(|(name, _)| name.contains("[]")).map(|(name, _)| root(name)).collect();
    form.sort_by_cached_key(|(name, _)| if lists.contains(&root(name)) { root(name) } else { name.clone() });
    Some(form)
}
