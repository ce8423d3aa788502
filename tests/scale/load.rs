//! Callers that keep sending new keys through the layer, and remember what ran and what they were told.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::map_request;
use axum::routing::post;
use futures_util::{StreamExt, stream};
use http::{Response, StatusCode};
use onceward_examples::identity;
use onceward_harness::{until, until_some};
use onceward_server::store::Store;
use onceward_server::{Idempotency, header};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use crate::records::{NAMESPACE, scope_and_key};

/// The callers give up sooner than the engine does, so that a silent server does not hold them all for long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Keys by their numbers.
#[derive(Default, Clone)]
pub(crate) struct Seen {
    /// A key stands here once for each time that its handler ran.
    pub(crate) ran: Vec<usize>,
    pub(crate) settled: Vec<usize>,
    pub(crate) failed: Vec<usize>,
}

#[derive(Default)]
struct Log {
    next: AtomicUsize,
    seen: Mutex<Seen>,
    results: Mutex<HashMap<usize, Bytes>>,
}

/// One application, which is never restarted.
pub(crate) struct Load {
    app: Router,
    log: Arc<Log>,
    callers: JoinSet<()>,
}

impl Load {
    pub(crate) fn start(store: impl Store) -> Self {
        let idempotency =
            Idempotency::builder(store, identity::scope()).namespace(NAMESPACE).build().unwrap();
        let log = Arc::<Log>::default();
        let app = Router::new().route("/", post(pay)).layer(idempotency.layer()).with_state(log.clone());
        let mut load =
            Self { app: app.layer(map_request(identity::authenticate)), log, callers: JoinSet::new() };
        for _ in 0..32 {
            load.callers.spawn(call(load.app.clone(), load.log.clone()));
        }
        load
    }

    /// Every key from this number on is first sent after this call.
    pub(crate) fn mark(&self) -> usize {
        self.log.next.load(SeqCst)
    }

    /// Waits until what has become of the keys from `mark` on passes the test.
    pub(crate) async fn until(&self, what: &str, mark: usize, test: impl Fn(&Seen) -> bool) {
        until(what, async || test(&self.since(mark))).await;
    }

    pub(crate) fn since(&self, mark: usize) -> Seen {
        let seen = self.log.seen.lock().unwrap();
        let later = |numbers: &[usize]| numbers.iter().copied().filter(|&number| number >= mark).collect();
        Seen { ran: later(&seen.ran), settled: later(&seen.settled), failed: later(&seen.failed) }
    }

    /// Stops, and retries every key: none may have run twice, and each result that a caller got must be replayed.
    pub(crate) async fn verify(mut self) {
        self.callers.shutdown().await;
        let results = self.log.results.lock().unwrap().clone();
        let retry = async |number| {
            let answer = until_some("a retry to be answered", async || {
                let answer = send(&self.app, number).await;
                // A result whose write was held up is still on its way to the store.
                let is_refused = match results.contains_key(&number) {
                    true => answer.status() != StatusCode::OK,
                    false => answer.status() == StatusCode::SERVICE_UNAVAILABLE,
                };
                (!is_refused).then_some(answer)
            });
            let answer = answer.await;
            if let Some(result) = results.get(&number) {
                assert!(answer.headers().contains_key(header::REPLAYED), "key {number} ran again");
                assert_eq!(answer.body(), result, "key {number} lost its result");
            }
        };
        stream::iter(0..self.mark()).for_each_concurrent(64, retry).await;
        let mut once = HashSet::new();
        self.since(0)
            .ran
            .into_iter()
            .for_each(|number| assert!(once.insert(number), "key {number} ran twice"));
    }
}

async fn pay(State(log): State<Arc<Log>>, number: String) -> String {
    log.seen.lock().unwrap().ran.push(number.parse().unwrap());
    format!("ch_{}", fastrand::u64(..))
}

async fn send(app: &Router, number: usize) -> Response<Bytes> {
    let (scope, key) = scope_and_key(number);
    let request =
        Request::post("/").header("authorization", format!("Bearer {scope}")).header(header::KEY, key);
    let (head, body) =
        app.clone().oneshot(request.body(number.to_string()).unwrap()).await.unwrap().into_parts();
    Response::from_parts(head, to_bytes(body, 4096).await.unwrap())
}

/// Tries each key twice at most, so that the keys of a dead server do not hold up the others.
async fn call(app: Router, log: Arc<Log>) {
    loop {
        let number = log.next.fetch_add(1, SeqCst);
        for _ in 0..2 {
            let answer = timeout(PATIENCE, send(&app, number)).await.ok();
            if let Some(answer) = answer.filter(|answer| answer.status() == StatusCode::OK) {
                log.results.lock().unwrap().insert(number, answer.into_body());
                log.seen.lock().unwrap().settled.push(number);
                break;
            }
            log.seen.lock().unwrap().failed.push(number);
            sleep(Duration::from_millis(10)).await;
        }
    }
}
