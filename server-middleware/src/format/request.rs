//! A kept request: a label for operators and then, if the completer may need them, the URI, headers and body.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};

use super::codec::{Reader, damaged, put_bytes, put_number};
use super::fields;
use crate::store::StoreError;

/// Keeps only the label, such as `POST /charges`.
pub(crate) fn label_only(verb: &str, subject: &str) -> Bytes {
    start(verb, subject, 0).into()
}

pub(crate) fn whole<'a>(
    method: &Method,
    uri: &Uri,
    headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
    body: &[u8],
) -> Bytes {
    let target = uri.path_and_query().map_or("/", |target| target.as_str());
    let mut out = start(method.as_str(), uri.path(), target.len() + body.len() + 64);
    put_bytes(&mut out, target.as_bytes());
    fields::put(&mut out, headers);
    out.extend_from_slice(body);
    out.into()
}

fn start(verb: &str, subject: &str, more: usize) -> Vec<u8> {
    let length = verb.len() + 1 + subject.len();
    let mut out = Vec::with_capacity(1 + length + more);
    put_number(&mut out, length as u64);
    [verb, " ", subject].into_iter().for_each(|part| out.extend(part.as_bytes()));
    out
}

/// Gives nothing once the record has finished, when the request is dropped.
pub(crate) fn label(bytes: &[u8]) -> Option<&str> {
    Reader(bytes).text().ok()
}

pub(crate) fn decode(bytes: &Bytes) -> Result<Request<Bytes>, StoreError> {
    let mut reader = Reader(bytes);
    let method = reader.text()?.split(' ').next().unwrap_or_default();
    let (uri, headers) = (reader.text()?, fields::read(&mut reader, HeaderMap::new())?);
    let mut request =
        Request::builder().method(method).uri(uri).body(bytes.slice_ref(reader.0)).map_err(damaged)?;
    *request.headers_mut() = headers;
    Ok(request)
}
