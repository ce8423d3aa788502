//! The one body type on both sides of the layer, and the gathering of frames into it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tower::BoxError;

/// A frame of a streamed response, with the room that it takes until the caller has read it. `None` is the end.
pub(super) type Piece = (Option<Result<Frame<Bytes>, BoxError>>, Option<OwnedSemaphorePermit>);

pin_project! {
    /// The body of the requests that the inner service gets, and of the layer's responses. `B` is the body that
    /// passes through untouched when a request needs no key.
    pub struct Body<B> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B> {
        Passed { #[pin] inner: B },
        Whole { data: Bytes, trailers: Option<Box<HeaderMap>> },
        Streamed { pieces: mpsc::UnboundedReceiver<Piece>, left: Option<u64>, ended: bool },
        Begun { data: Bytes, rest: Result<Pin<Box<B>>, Option<BoxError>> },
    }
}

impl<B> Body<B> {
    pub(super) fn passed(inner: B) -> Self {
        Self { kind: Kind::Passed { inner } }
    }

    pub(super) fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self { kind: Kind::Whole { data, trailers: trailers.map(Box::new) } }
    }

    /// What has been read of a body, and then the rest of it, or the error that it ended with.
    pub(super) fn begun(data: Bytes, rest: Result<Pin<Box<B>>, Option<BoxError>>) -> Self {
        Self { kind: Kind::Begun { data, rest } }
    }

    pub(super) fn streamed(pieces: mpsc::UnboundedReceiver<Piece>, length: Option<u64>) -> Self {
        Self { kind: Kind::Streamed { pieces, left: length, ended: false } }
    }
}

impl<B> http_body::Body for Body<B>
where
    B: http_body::Body<Error: Into<BoxError>>,
{
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(match self.project().kind.project() {
            KindProjection::Passed { inner } => ready!(inner.poll_frame(cx)).map(own),
            KindProjection::Whole { data, .. } | KindProjection::Begun { data, .. } if !data.is_empty() => {
                Some(Ok(Frame::data(std::mem::take(data))))
            }
            KindProjection::Whole { trailers, .. } => {
                trailers.take().map(|trailers| Ok(Frame::trailers(*trailers)))
            }
            KindProjection::Begun { rest: Ok(rest), .. } => ready!(rest.as_mut().poll_frame(cx)).map(own),
            KindProjection::Begun { rest: Err(error), .. } => error.take().map(Err),
            KindProjection::Streamed { ended: true, .. } => None,
            KindProjection::Streamed { pieces, left, ended } => {
                // A task that was cut short must not look like the end of the response.
                let frame = ready!(pieces.poll_recv(cx))
                    .map_or(Some(Err("the response was cut short".into())), |piece| piece.0);
                match (&frame, left) {
                    (Some(Ok(frame)), Some(left)) => {
                        *left = left.saturating_sub(frame.data_ref().map_or(0, Bytes::len) as u64)
                    }
                    (Some(Ok(_)), None) => {}
                    _ => *ended = true,
                }
                frame
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Passed { inner } => inner.is_end_stream(),
            Kind::Whole { data, trailers } => data.is_empty() && trailers.is_none(),
            Kind::Streamed { ended, .. } => *ended,
            Kind::Begun { .. } => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Passed { inner } => inner.size_hint(),
            Kind::Whole { data, trailers: None } => SizeHint::with_exact(data.len() as u64),
            Kind::Begun { data, rest: Ok(rest) } if data.is_empty() => rest.size_hint(),
            // HTTP/1 can send trailers only after a body of no stated length.
            Kind::Whole { .. } | Kind::Begun { .. } => SizeHint::default(),
            Kind::Streamed { left, .. } => left.map(SizeHint::with_exact).unwrap_or_default(),
        }
    }
}

impl<B> Default for Body<B> {
    fn default() -> Self {
        Self::whole(Bytes::new(), None)
    }
}

impl<B> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}

/// Any body's frame as ours. It copies nothing if the data is `Bytes` already.
pub(super) fn own(frame: Result<Frame<impl Buf>, impl Into<BoxError>>) -> Result<Frame<Bytes>, BoxError> {
    frame.map(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining()))).map_err(Into::into)
}

/// A body's frames, joined. A body of one frame is never copied.
#[derive(Default)]
pub(super) struct Gathered {
    only: Bytes,
    joined: Vec<u8>,
    trailers: Option<Box<HeaderMap>>,
}

impl Gathered {
    /// `coming` is how many more bytes are expected after this frame.
    pub(super) fn push(&mut self, frame: Frame<Bytes>, coming: usize) {
        match frame.into_data() {
            Ok(data) if self.len() == 0 => self.only = data,
            Ok(data) => {
                self.joined.reserve(self.only.len() + data.len() + coming);
                self.joined.extend_from_slice(&std::mem::take(&mut self.only));
                self.joined.extend_from_slice(&data);
            }
            Err(frame) => {
                self.trailers.get_or_insert_default().extend(frame.into_trailers().unwrap_or_default())
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.only.len() + self.joined.len()
    }

    pub(super) fn into_parts(self) -> (Bytes, Option<HeaderMap>) {
        (
            if self.joined.is_empty() { self.only } else { self.joined.into() },
            self.trailers.map(|trailers| *trailers),
        )
    }
}
