//! Reading a request's body, within its limit.

use std::error::Error;
use std::pin::pin;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, LengthLimitError};
use onceward_protocol::ProblemCode;

use crate::Problem;
use crate::layer::body::{Gathered, own};
use crate::layer::service::AnyBody;

pub(super) async fn read(body: impl AnyBody, limit: usize) -> Result<(Bytes, Option<HeaderMap>), Problem> {
    let (mut body, mut gathered) = (pin!(body), Gathered::default());
    let too_large = || {
        let detail =
            format!("Nothing was done. Send a smaller body: this route takes at most {limit} bytes.");
        Problem::with_detail(ProblemCode::BodyTooLarge, detail)
    };
    loop {
        let coming = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if gathered.len().saturating_add(coming) > limit {
            return Err(too_large());
        }
        match body.frame().await.map(own) {
            None => return Ok(gathered.into_parts()),
            Some(Ok(frame)) => {
                let coming = coming.saturating_sub(frame.data_ref().map_or(0, Bytes::len));
                gathered.push(frame, coming);
            }
            Some(Err(error)) if met_an_outer_limit(&*error) => return Err(too_large()),
            Some(Err(_)) => return Err(ProblemCode::BodyUnreadable.into()),
        }
    }
}

fn met_an_outer_limit(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source()).any(|error| error.is::<LengthLimitError>())
}
