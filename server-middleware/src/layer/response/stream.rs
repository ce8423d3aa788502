//! A response that flows to its caller while it is recorded.
//!
//! A task of its own reads the handler's body, so a slow or vanished caller does not stop the recording. The end of
//! the response waits until the record is settled.

use std::pin::{Pin, pin};
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http::{HeaderMap, StatusCode};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, mpsc};
use tower::BoxError;
use tracing::Instrument;

use super::{drop_ours, failure, give_up, proven};
use crate::engine::Attempt;
use crate::engine::lifecycle::{Ending, Report, Standing};
use crate::format::reply::{self, Recording};
use crate::layer::Body;
use crate::layer::body::{Piece, own};
use crate::layer::service::AnyBody;

/// What a caller may fall behind by, beyond the largest stored response, before the handler waits for it.
const SLACK: usize = 1 << 20;
/// What a queued frame costs beyond its data.
const FRAME_COST: usize = 128;

struct Pump {
    pieces: mpsc::UnboundedSender<Piece>,
    room: Arc<Semaphore>,
    capacity: usize,
    /// With its limit. Dropped once the body is past that.
    recording: Option<(Recording, usize)>,
    /// Bytes until the stated length, if there is one.
    left: Option<u64>,
    /// The frame that reaches the stated length, and so would complete the response.
    last: Option<Bytes>,
    trailers: Option<HeaderMap>,
}

/// The whole body's stated length, when `read` bytes of it have been taken.
pub(super) fn length(parts: &Parts, body: &impl AnyBody, read: usize) -> Option<u64> {
    let hinted = body.size_hint().exact().map(|left| left + read as u64);
    hinted.or_else(|| parts.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok())
}

/// `limit` is the most that is stored, and `None` for a secret.
pub(super) fn start<R: AnyBody>(
    attempt: Attempt,
    standing: Standing,
    ending: Ending,
    parts: &Parts,
    (ready, trailers): (Bytes, Option<HeaderMap>),
    rest: Pin<Box<R>>,
    limit: Option<usize>,
) -> Body<R> {
    let (pieces, receiver) = mpsc::unbounded_channel();
    let (left, capacity) = (length(parts, &*rest, ready.len()), limit.unwrap_or(0) + SLACK);
    let recording = limit.map(|limit| (Recording::new(parts.status, &parts.headers, 0), limit));
    let pump = Pump {
        pieces,
        room: Arc::new(Semaphore::new(capacity)),
        capacity,
        recording,
        left,
        last: None,
        trailers,
    };
    tokio::spawn(pump.run(attempt, standing, ending, parts.status, ready, rest).in_current_span());
    Body::streamed(receiver, left)
}

impl Pump {
    async fn run<R: AnyBody>(
        mut self,
        attempt: Attempt,
        standing: Standing,
        ending: Ending,
        status: StatusCode,
        ready: Bytes,
        rest: Pin<Box<R>>,
    ) {
        let read = attempt.run(pin!(self.read(ready, rest))).await;
        let is_true = match read.and_then(|read| read.map_err(failure)) {
            Ok(()) => {
                let recording =
                    self.recording.take().map(|(recording, _)| recording.finish(self.trailers.as_ref()));
                let recovers = attempt.owner.head.terms.recovers();
                let settled =
                    attempt.settle(&ending, recording.unwrap_or_else(|| reply::status_only(status))).await;
                proven(settled, &ending, recovers).is_ok_and(|outcome| outcome == ending.state().outcome())
            }
            Err(crash) => {
                give_up(attempt, &standing, Report::Crash(crash)).await;
                false
            }
        };
        // The head has gone out with an outcome. If that did not come true, the response must not end well.
        if is_true {
            self.trailers.iter_mut().for_each(drop_ours);
            let frames =
                [self.last.map(Frame::data), self.trailers.map(Frame::trailers)].into_iter().flatten();
            frames
                .map(|frame| Some(Ok(frame)))
                .chain([None])
                .for_each(|frame| _ = self.pieces.send((frame, None)));
        }
    }

    async fn read<R: AnyBody>(&mut self, ready: Bytes, mut rest: Pin<Box<R>>) -> Result<(), BoxError> {
        self.forward(ready).await?;
        while let Some(frame) = rest.frame().await.map(own) {
            match frame?.into_data() {
                Ok(data) => self.forward(data).await?,
                Err(frame) => {
                    self.trailers.get_or_insert_default().extend(frame.into_trailers().unwrap_or_default())
                }
            }
        }
        if self.left.is_some_and(|left| left > 0) {
            Err("the body is shorter than its stated length".into())
        } else {
            Ok(())
        }
    }

    async fn forward(&mut self, mut data: Bytes) -> Result<(), BoxError> {
        // Also takes its turn in tokio's budget, so that a body that is always ready cannot outrun the run limit.
        let cost = (data.len() + FRAME_COST).min(self.capacity);
        let room = self.room.clone().acquire_many_owned(cost as u32).await?;
        self.recording.take_if(|(recording, limit)| recording.body_len() + data.len() > *limit);
        if let Some((recording, _)) = &mut self.recording {
            recording.push(&data);
        }
        if let Some(left) = &mut self.left
            && !data.is_empty()
        {
            *left = left.checked_sub(data.len() as u64).ok_or("the body is longer than its stated length")?;
            if *left == 0 {
                self.last = Some(data.split_off(data.len() - 1));
            }
        }
        if !data.is_empty() {
            _ = self.pieces.send((Some(Ok(Frame::data(data))), Some(room)));
        }
        Ok(())
    }
}
