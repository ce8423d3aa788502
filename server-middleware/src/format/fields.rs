//! A list of headers or trailers: a tag for each, and a closing one.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::codec::{Reader, damaged, put_bytes};
use crate::store::StoreError;

const END: u8 = 0;
const NAME_AND_VALUE: u8 = 1;
/// Stands for the header that nearly every response has.
const JSON: u8 = 2;

pub(super) fn put<'a>(
    out: &mut Vec<u8>,
    fields: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
) {
    for (name, value) in fields {
        if name == CONTENT_TYPE && value == "application/json" {
            out.push(JSON);
        } else {
            out.push(NAME_AND_VALUE);
            put_bytes(out, name.as_ref());
            put_bytes(out, value.as_bytes());
        }
    }
    out.push(END);
}

pub(super) fn read(reader: &mut Reader<'_>, mut fields: HeaderMap) -> Result<HeaderMap, StoreError> {
    loop {
        let (name, value) = match reader.array()? {
            [END] => return Ok(fields),
            [JSON] => (CONTENT_TYPE, const { HeaderValue::from_static("application/json") }),
            [NAME_AND_VALUE] => (
                HeaderName::from_bytes(reader.bytes()?).map_err(damaged)?,
                HeaderValue::from_bytes(reader.bytes()?).map_err(damaged)?,
            ),
            other => return Err(damaged(other)),
        };
        fields.try_append(name, value).map_err(damaged)?;
    }
}
