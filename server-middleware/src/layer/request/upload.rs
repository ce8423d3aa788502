//! Reading a request's body, within its limit.

use std::error::Error;
use std::pin::Pin;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError};
use onceward_protocol::ProblemCode;
use tower::BoxError;

use crate::Problem;
use crate::layer::body::{Gathered, own};
use crate::layer::service::AnyBody;

/// Why a body was not read to its end.
pub(super) enum Stopped {
    TooLarge,
    Failed(BoxError),
}

pub(super) async fn read(
    mut body: Pin<&mut impl AnyBody>,
    gathered: &mut Gathered,
    limit: usize,
) -> Result<(), Stopped> {
    loop {
        let coming = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if gathered.len().saturating_add(coming) > limit {
            return Err(Stopped::TooLarge);
        }
        let Some(frame) = body.frame().await.map(own).transpose().map_err(Stopped::Failed)? else {
            return Ok(());
        };
        let coming = coming.saturating_sub(frame.data_ref().map_or(0, Bytes::len));
        gathered.push(frame, coming);
    }
}

impl Stopped {
    pub(super) fn to_problem(&self, limit: usize) -> Problem {
        let detail = match self {
            Self::TooLarge => {
                format!("Nothing was done. Send a smaller body: this route takes at most {limit} bytes.")
            }
            Self::Failed(error) if met_an_outer_limit(&**error) => {
                "Nothing was done. Send a smaller body.".into()
            }
            Self::Failed(_) => return ProblemCode::BodyUnreadable.into(),
        };
        Problem::with_detail(ProblemCode::BodyTooLarge, detail)
    }
}

fn met_an_outer_limit(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source()).any(|error| error.is::<LengthLimitError>())
}
