use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{Request, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use onceward_server::IdempotencyLayer;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use super::call::Script;
use super::{Answer, Call};

/// As a response's extension, makes the inner service give an error instead.
#[derive(Clone)]
pub(crate) struct ServiceError;

/// A plain tower service behind a layer. Unless a call says otherwise, run N answers 201 `charge N`.
#[derive(Clone)]
pub(crate) struct App {
    service: BoxCloneSyncService<Request<Body>, Response, BoxError>,
    runs: Arc<AtomicUsize>,
}

/// A request whose handler has been entered, and waits.
pub(crate) struct Held {
    script: oneshot::Sender<Option<Response>>,
    caller: JoinHandle<Answer>,
}

impl App {
    pub(crate) fn new(layer: IdempotencyLayer) -> Self {
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let handler = service_fn(move |mut request: Request<onceward_server::Body<Body>>| {
            let run = counter.fetch_add(1, SeqCst) + 1;
            let script = request.extensions_mut().remove().and_then(|Script(it)| it.lock().unwrap().take());
            async move {
                let response = match script {
                    Some(script) => script.await,
                    None => (StatusCode::CREATED, format!("charge {run}")).into_response(),
                };
                match response.extensions().get() {
                    Some(ServiceError) => Err(BoxError::from("the ledger's socket closed")),
                    None => Ok(response),
                }
            }
        });
        let service = layer.layer(handler).map_response(|response| response.map(Body::new));
        Self { service: BoxCloneSyncService::new(service), runs }
    }

    /// How often the handler has been entered.
    pub(crate) fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    /// Gives the response as soon as its head is there.
    pub(crate) async fn open(&self, call: Call) -> Response {
        self.service.clone().oneshot(call.0).await.unwrap()
    }

    pub(crate) async fn send(&self, call: Call) -> Answer {
        Answer::read(self.open(call).await).await
    }

    pub(crate) fn spawn(&self, call: Call) -> JoinHandle<Answer> {
        let app = self.clone();
        tokio::spawn(async move { app.send(call).await })
    }

    pub(crate) async fn hold(&self, call: Call) -> Held {
        let ((enter, entered), (script, told)) = (oneshot::channel(), oneshot::channel());
        let caller = self.spawn(call.handled(async move {
            enter.send(()).unwrap();
            let Ok(response): Result<Option<Response>, _> = told.await else {
                return std::future::pending().await;
            };
            response.expect("the test asked for a panic")
        }));
        if entered.await.is_err() {
            panic!("the handler did not run: {}", caller.await.unwrap().gist());
        }
        Held { script, caller }
    }
}

impl Held {
    /// Lets the handler return, and gives what its caller got.
    pub(crate) async fn answer(self, response: impl IntoResponse) -> Answer {
        self.end(Some(response.into_response())).await
    }

    pub(crate) async fn panic(self) -> Answer {
        self.end(None).await
    }

    async fn end(self, response: Option<Response>) -> Answer {
        assert!(self.script.send(response).is_ok(), "the handler was cancelled");
        self.caller.await.unwrap()
    }

    /// Drops the caller's future, and gives a way to let the handler return.
    pub(crate) async fn hang_up(self) -> impl FnOnce(&'static str) {
        self.caller.abort();
        assert!(self.caller.await.unwrap_err().is_cancelled());
        |body| assert!(self.script.send(Some(body.into_response())).is_ok(), "the handler was cancelled")
    }
}

/// The writing end of a body. Dropping it ends the body.
pub(crate) struct Feed(mpsc::UnboundedSender<Result<Frame<Bytes>, BoxError>>);

pub(crate) fn feed() -> (Feed, Body) {
    let (sender, mut frames) = mpsc::unbounded_channel();
    (Feed(sender), Body::new(StreamBody::new(futures_util::stream::poll_fn(move |cx| frames.poll_recv(cx)))))
}

impl Feed {
    pub(crate) fn data(&self, data: impl Into<Bytes>) {
        self.0.send(Ok(Frame::data(data.into()))).unwrap();
    }

    pub(crate) fn trailers(self, trailers: http::HeaderMap) {
        self.0.send(Ok(Frame::trailers(trailers))).unwrap();
    }

    pub(crate) fn fail(self) {
        self.0.send(Err("the connection broke".into())).unwrap();
    }
}
