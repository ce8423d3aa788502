//! An operator's decision, checked before it becomes what callers are told for good.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::failure::Failure;
use crate::Resolution;

#[derive(Deserialize)]
pub(super) struct Decision {
    /// The version of the record that the operator was looking at.
    pub(super) version: String,
    pub(super) reason: String,
    #[serde(flatten)]
    pub(super) verdict: Verdict,
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "kebab-case")]
pub(super) enum Verdict {
    Done {
        status: u16,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        body: String,
    },
    NotDone,
    StepDone {
        step: String,
        output: Value,
    },
}

impl Verdict {
    pub(super) fn into_resolution(self) -> Result<Resolution, Failure> {
        Ok(match self {
            Self::Done { status, headers, body } => Resolution::Done(response(status, headers, body)?),
            Self::NotDone => Resolution::NotDone,
            Self::StepDone { step, output } => Resolution::StepDone { step, output },
        })
    }
}

fn response(
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
) -> Result<Response<Bytes>, Failure> {
    let mut response = Response::new(Bytes::from(body));
    let status = StatusCode::from_u16(status).ok().filter(|status| (200..600).contains(&status.as_u16()));
    *response.status_mut() = status.ok_or_else(|| Failure::invalid("The status must be from 200 to 599."))?;
    for (name, value) in headers {
        let header = HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, value) =
            header.ok_or_else(|| Failure::invalid(format!("The header {name:?} is not valid.")))?;
        response.headers_mut().append(name, value);
    }
    if matches!(response.status().as_u16(), 204 | 205 | 304) {
        if !response.body().is_empty() {
            return Err(Failure::invalid("A response with this status cannot have a body."));
        }
    } else if response.headers().get(CONTENT_TYPE).is_some_and(is_json) {
        serde_json::from_slice::<IgnoredAny>(response.body()).map_err(|error| {
            Failure::invalid(format!("The body is not JSON, as its Content-Type says: {error}."))
        })?;
    }
    Ok(response)
}

fn is_json(content_type: &HeaderValue) -> bool {
    let media_type = content_type.to_str().unwrap_or_default().split(';').next().unwrap_or_default();
    media_type.rsplit(['/', '+']).next().is_some_and(|syntax| syntax.trim().eq_ignore_ascii_case("json"))
}
