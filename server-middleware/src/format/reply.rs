//! A stored response: its status, and then, unless only that is kept, a tag, its headers and its body.
//! If the tag says so, trailers and their length follow the body.

use bytes::Bytes;
use http::header::{self, CONNECTION};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::codec::{Reader, damaged};
use super::fields;
use crate::store::StoreError;

/// Stands for the status of an observed handler that gave no response.
pub(crate) const NO_RESPONSE: StatusCode = StatusCode::INTERNAL_SERVER_ERROR;
const STATUS_LEN: usize = 2;
const NO_TRAILERS: u8 = 0;
const TRAILERS: u8 = 1;

/// A response as it is replayed.
pub(crate) struct Reply {
    pub(crate) response: Response<Bytes>,
    pub(crate) trailers: Option<HeaderMap>,
}

pub(crate) enum Stored {
    Whole(Reply),
    /// The response was secret, too large, or erased.
    StatusOnly(StatusCode),
}

/// Encodes a response as its frames arrive.
pub(crate) struct Recording {
    out: Vec<u8>,
    body_start: usize,
}

impl Recording {
    pub(crate) fn new(status: StatusCode, headers: &HeaderMap, body_hint: usize) -> Self {
        let mut out = Vec::with_capacity(body_hint + 5 + headers.len().saturating_sub(1) * 48);
        out.extend(status.as_u16().to_be_bytes());
        out.push(NO_TRAILERS);
        fields::put(&mut out, stored_fields(headers));
        Self { body_start: out.len(), out }
    }

    pub(crate) fn body_len(&self) -> usize {
        self.out.len() - self.body_start
    }

    pub(crate) fn push(&mut self, data: &[u8]) {
        self.out.extend_from_slice(data);
    }

    pub(crate) fn finish(mut self, trailers: Option<&HeaderMap>) -> Bytes {
        if let Some(trailers) = trailers {
            self.out[STATUS_LEN] = TRAILERS;
            let body_end = self.out.len();
            fields::put(&mut self.out, stored_fields(trailers));
            self.out.extend(((self.out.len() - body_end) as u32).to_be_bytes());
        }
        // Spare capacity would be held, uncounted, for as long as a memory store holds the record.
        self.out.into_boxed_slice().into()
    }
}

pub(crate) fn encode(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    trailers: Option<&HeaderMap>,
) -> Bytes {
    let mut recording = Recording::new(status, headers, body.len());
    recording.push(body);
    recording.finish(trailers)
}

pub(crate) fn status_only(status: StatusCode) -> Bytes {
    Bytes::copy_from_slice(&status.as_u16().to_be_bytes())
}

/// Drops all but the status from an encoded response.
pub(crate) fn strip(encoded: &[u8]) -> Bytes {
    Bytes::copy_from_slice(encoded.get(..STATUS_LEN).unwrap_or_default())
}

pub(crate) fn decode(bytes: &Bytes) -> Result<Stored, StoreError> {
    let mut reader = Reader(bytes);
    let status = StatusCode::from_u16(u16::from_be_bytes(reader.array()?)).map_err(damaged)?;
    let Some(&tag) = reader.0.split_off_first() else { return Ok(Stored::StatusOnly(status)) };
    // Leaves room for the headers that a replay adds.
    let headers = fields::read(&mut reader, HeaderMap::with_capacity(6))?;
    let (mut body, mut trailers) = (reader.0, None);
    if tag == TRAILERS {
        let (rest, length) = body.split_last_chunk().ok_or_else(|| damaged(()))?;
        let body_len =
            rest.len().checked_sub(u32::from_be_bytes(*length) as usize).ok_or_else(|| damaged(()))?;
        body = &rest[..body_len];
        trailers = Some(fields::read(&mut Reader(&rest[body_len..]), HeaderMap::new())?);
    }
    let mut response = Response::new(bytes.slice_ref(body));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(Stored::Whole(Reply { response, trailers }))
}

fn stored_fields(fields: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    let is_hop_by_hop = move |name: &HeaderName| {
        let mut listed =
            fields.get_all(CONNECTION).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        listed.any(|listed| listed.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
    };
    fields.iter().filter(move |(name, _)| {
        *name == header::CONTENT_TYPE
            || !(is_ours(name) || belongs_to_one_exchange(name) || is_hop_by_hop(name))
    })
}

/// Whether only the layer may set this header. A handler's copy, from an upstream say, would mislead the caller.
pub(crate) fn is_ours(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "idempotency-key"
            | "idempotency-outcome"
            | "idempotency-problem"
            | "idempotent-replayed"
            | "x-should-retry"
            | "stripe-should-retry"
    )
}

/// Whether the header would be false, or would leak, in a replay.
pub(crate) fn belongs_to_one_exchange(name: &HeaderName) -> bool {
    const HOP_BY_HOP: [&str; 8] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    const TRACING: [&str; 7] = [
        "b3",
        "traceparent",
        "traceresponse",
        "tracestate",
        "sentry-trace",
        "x-cloud-trace-context",
        "baggage",
    ];
    const ID_ENDINGS: [&str; 6] =
        ["request-id", "requestid", "correlation-id", "trace-id", "traceid", "span-id"];
    let name = name.as_str();
    matches!(name, "set-cookie" | "date")
        || HOP_BY_HOP.contains(&name)
        || TRACING.contains(&name)
        || name.starts_with("x-b3-")
        || ID_ENDINGS.iter().any(|ending| {
            // Not `x-payment-request-id`, which may be part of the result.
            name.strip_suffix(ending).is_some_and(|vendor| {
                matches!(vendor, "" | "x-" | "x-amz-" | "x-amzn-" | "x-ms-" | "x-datadog-" | "uber-")
            })
        })
}
