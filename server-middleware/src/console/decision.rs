//! An operator's decision, checked before it becomes what callers are told for good.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::failure::Failure;
use crate::Resolution;

pub(super) struct Decision {
    /// The version of the record that the operator was looking at.
    pub(super) version: String,
    pub(super) reason: String,
    pub(super) verdict: Verdict,
}

pub(super) enum Verdict {
    Done(Answer),
    NotDone,
    StepDone(StepOutput),
}

#[derive(Deserialize)]
pub(super) struct Answer {
    pub(super) status: u16,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    pub(super) body: String,
}

#[derive(Deserialize)]
pub(super) struct StepOutput {
    pub(super) step: String,
    pub(super) output: Box<RawValue>,
}

impl Decision {
    /// Reads the text twice, because a tagged enum would pass the output's numbers through `f64`.
    pub(super) fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Common {
            version: String,
            reason: String,
            verdict: Kind,
        }

        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        enum Kind {
            Done,
            NotDone,
            StepDone,
        }

        let Common { version, reason, verdict } = serde_json::from_slice(json)?;
        let verdict = match verdict {
            Kind::Done => Verdict::Done(serde_json::from_slice(json)?),
            Kind::NotDone => Verdict::NotDone,
            Kind::StepDone => Verdict::StepDone(serde_json::from_slice(json)?),
        };
        Ok(Self { version, reason, verdict })
    }
}

impl Verdict {
    pub(super) fn into_resolution(self) -> Result<Resolution, Failure> {
        Ok(match self {
            Self::Done(answer) => Resolution::Done(response(answer)?),
            Self::NotDone => Resolution::NotDone,
            Self::StepDone(StepOutput { step, output }) => Resolution::StepDone { step, output },
        })
    }
}

fn response(Answer { status, headers, body }: Answer) -> Result<Response<Bytes>, Failure> {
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
