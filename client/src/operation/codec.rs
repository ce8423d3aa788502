//! The bytes of a request and of a result. Integers are big-endian, and each field carries its length.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use onceward_protocol::header;

use crate::credentials::is_secret;
use crate::profile::Placement;
use crate::request::{Fingerprint, Frozen};
use crate::{Response, StandIn};

/// Follows the body of a result that is a [refusal](crate::Verdict::Refused).
const REFUSED: u8 = 1;

/// What an entry holds.
pub(super) trait Content: Sized {
    /// Bound into a sealed value, so that a request cannot pass for a result.
    #[cfg(feature = "sealing")]
    const KIND: &[u8];

    fn write(&self, out: &mut Vec<u8>);
    fn read(data: &mut Bytes) -> Option<Self>;
}

/// What a finished entry holds. The request is gone, and only its fingerprint is left.
pub(super) struct Kept {
    pub(super) fingerprint: Fingerprint,
    pub(super) response: Response,
}

impl Content for Frozen {
    #[cfg(feature = "sealing")]
    const KIND: &[u8] = b"request";

    fn write(&self, out: &mut Vec<u8>) {
        put(out, self.method.as_str());
        put(out, self.url.as_str());
        put_headers(out, self.headers.iter());
        out.put_u32(self.withheld.len() as u32);
        self.withheld.iter().for_each(|name| put(out, name));
        let (tag, name) = match &self.placement {
            Placement::Nowhere => (0, ""),
            Placement::Header(name) => (1, name.as_str()),
            Placement::JsonMember(name) => (2, name.as_str()),
        };
        out.put_u8(tag);
        put(out, name);
        out.put_u64(self.horizon.as_millis() as u64);
        put(out, &self.body);
        self.overridden.iter().for_each(|name| put(out, name));
    }

    fn read(data: &mut Bytes) -> Option<Self> {
        Some(Self {
            method: Method::from_bytes(&take(data)?).ok()?,
            url: take_text(data)?.parse().ok()?,
            headers: take_headers(data)?,
            withheld: (0..data.try_get_u32().ok()?).map(|_| take_name(data)).collect::<Option<_>>()?,
            placement: match data.try_get_u8().ok()? {
                0 => take(data).map(|_| Placement::Nowhere)?,
                1 => Placement::Header(take_name(data)?),
                2 => Placement::JsonMember(take_text(data)?),
                _ => return None,
            },
            horizon: Duration::from_millis(data.try_get_u64().ok()?),
            body: take(data)?,
            overridden: std::iter::from_fn(|| data.has_remaining().then(|| take_name(data)))
                .collect::<Option<_>>()?,
        })
    }
}

impl Content for Kept {
    #[cfg(feature = "sealing")]
    const KIND: &[u8] = b"result";

    fn write(&self, out: &mut Vec<u8>) {
        let Response { status, headers, body, stand_in, refused, .. } = &self.response;
        put(out, self.fingerprint);
        out.put_u16(status.as_u16());
        put_headers(
            out,
            headers.iter().filter(|(name, value)| *name == header::KEY || !is_secret(name, value)),
        );
        out.put_u16(stand_in.as_ref().map_or(0, |it| it.wire_status.as_u16()));
        put(out, stand_in.as_ref().and_then(|it| it.resource.as_deref()).unwrap_or_default());
        put(out, body);
        if *refused {
            out.put_u8(REFUSED);
        }
    }

    fn read(data: &mut Bytes) -> Option<Self> {
        let fingerprint = take(data)?[..].try_into().ok()?;
        let status = StatusCode::from_u16(data.try_get_u16().ok()?).ok()?;
        let headers = take_headers(data)?;
        let wire_status = StatusCode::from_u16(data.try_get_u16().ok()?).ok();
        let resource = Some(take_text(data)?).filter(|it| !it.is_empty());
        let stand_in = wire_status.map(|wire_status| StandIn { wire_status, resource });
        let body = take(data)?;
        let refused = data.try_get_u8().is_ok_and(|mark| mark == REFUSED);
        let response =
            Response { headers, stand_in, refused, from_journal: true, ..Response::new(status, body) };
        Some(Self { fingerprint, response })
    }
}

fn put(out: &mut Vec<u8>, field: impl AsRef<[u8]>) {
    out.put_u32(field.as_ref().len() as u32);
    out.put_slice(field.as_ref());
}

/// An empty name ends the list.
fn put_headers<'a>(out: &mut Vec<u8>, headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>) {
    for (name, value) in headers {
        put(out, name);
        put(out, value);
    }
    put(out, "");
}

fn take(data: &mut Bytes) -> Option<Bytes> {
    let length = data.try_get_u32().ok()? as usize;
    (length <= data.len()).then(|| data.split_to(length))
}

fn take_text(data: &mut Bytes) -> Option<String> {
    String::from_utf8(take(data)?.into()).ok()
}

fn take_name(data: &mut Bytes) -> Option<HeaderName> {
    HeaderName::from_bytes(&take(data)?).ok()
}

fn take_headers(data: &mut Bytes) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    loop {
        let name = take(data)?;
        if name.is_empty() {
            return Some(headers);
        }
        let value = HeaderValue::from_maybe_shared(take(data)?).ok()?;
        headers.try_append(HeaderName::from_bytes(&name).ok()?, value).ok()?;
    }
}
