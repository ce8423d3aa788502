//! The last atomic step, whose output is an HTTP response.

use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use sqlx::PgConnection;
use tower::BoxError;

use super::Body;
use super::response::take_secret;
use crate::format::reply;
use crate::{Mark, PgOperation, StepError};

impl PgOperation {
    /// Runs `work` in a transaction that also stores the response that it gives, and finishes the record.
    ///
    /// The response is final whatever its status, and the caller gets exactly what was committed. One that is
    /// [marked](Mark) not done or unknown rolls the transaction back instead.
    pub async fn finish<R, E>(
        mut self,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<R, E>,
    ) -> Result<Response, StepError>
    where
        R: IntoResponse,
        E: Into<BoxError>,
    {
        let limit = self.max_response_bytes;
        let respond = async |tx: &mut PgConnection| {
            let response = work(tx).await.map_err(Into::into)?.into_response();
            if matches!(response.extensions().get(), Some(Mark::NotDone | Mark::Unknown)) {
                return Ok((None, response));
            }
            let (mut parts, body) = response.into_parts();
            let body = body.collect().await?;
            let (trailers, data) = (body.trailers().cloned(), body.to_bytes());
            let whole = reply::encode(parts.status, &parts.headers, &data, trailers.as_ref());
            let stored = if take_secret(&mut parts) || data.len() > limit {
                reply::strip(&whole)
            } else {
                whole.clone()
            };
            let body = axum::body::Body::new(Body::<axum::body::Body>::whole(data, trailers));
            Ok((Some((stored, whole)), Response::from_parts(parts, body)))
        };
        self.finish_with(respond).await
    }
}
