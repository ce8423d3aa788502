//! The webhook preset, on the memory store and a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use axum::Extension;
use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::any;
use http::{Request, StatusCode};
use onceward_server::{
    CallOutcome, Idempotency, KeySource, MemoryStore, Operation, Policy, Scope, StepError, header,
};
use tokio::time::sleep;
use tower::ServiceExt;

const DAY: Duration = Duration::from_hours(24);

/// Its handler takes a second to credit, and then answers with the status in its extensions or else its path.
struct Receiver {
    idempotency: Idempotency,
    app: Router,
    credits: Arc<AtomicU32>,
}

impl Receiver {
    fn new(policy: Policy) -> Self {
        let credits = Arc::<AtomicU32>::default();
        let counted = credits.clone();
        let receive = move |op: Operation, Path(status): Path<u16>, forced: Option<Extension<u16>>| async move {
            let credit = async |_| {
                sleep(Duration::from_secs(1)).await;
                CallOutcome::Done(counted.fetch_add(1, SeqCst))
            };
            op.foreign("credited").at_most_once(credit).await?;
            Ok::<_, StepError>(StatusCode::from_u16(forced.map_or(status, |it| it.0)).unwrap())
        };
        let idempotency =
            Idempotency::builder(MemoryStore::new(), Scope::global()).lease(DAY).reaper_interval(DAY / 4);
        let idempotency = idempotency.build().unwrap();
        let layer = idempotency.layer_with(policy).unwrap();
        Self { idempotency, app: Router::new().route("/{status}", any(receive)).layer(layer), credits }
    }

    /// Gives the status, whether it was replayed, and how many credits there are by then.
    async fn send(&self, request: http::request::Builder, body: &'static str) -> (u16, bool, u32) {
        let response = self.app.clone().oneshot(request.body(Body::from(body)).unwrap()).await.unwrap();
        (
            response.status().as_u16(),
            response.headers().contains_key(header::REPLAYED),
            self.credits.load(SeqCst),
        )
    }

    async fn deliver(&self, status: u16) -> (u16, bool, u32) {
        self.send(Request::post(format!("/{status}")).header("webhook-id", "evt_1"), "").await
    }
}

#[tokio::test(start_paused = true)]
async fn the_id_is_the_whole_identity() {
    let receiver = Receiver::new(Policy::webhook());
    let event = |id| Request::post("/200").header("Webhook-Id", id);
    assert_eq!(receiver.send(event("evt_1"), r#"{"pending_webhooks": 2}"#).await, (200, false, 1));
    assert_eq!(receiver.send(event("evt_1"), r#"{"pending_webhooks": 1}"#).await, (200, true, 1));
    assert_eq!(receiver.send(event("evt_2"), r#"{"pending_webhooks": 1}"#).await, (200, false, 2));
}

#[tokio::test(start_paused = true)]
async fn no_failure_is_replayed_at_the_sender() {
    let receiver = Receiver::new(Policy::webhook());
    for status in [400, 302, 401, 404, 409, 422, 429, 500, 503, 204] {
        assert_eq!(receiver.deliver(status).await, (status, false, 1));
    }
    assert_eq!(receiver.deliver(500).await, (204, true, 1));
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_gets_no_success_while_the_first_may_still_fail() {
    let receiver = Receiver::new(Policy::webhook());
    let duplicate = async {
        sleep(Duration::from_millis(500)).await;
        receiver.deliver(200).await
    };
    assert_eq!(tokio::join!(receiver.deliver(500), duplicate), ((500, false, 1), (409, false, 0)));
}

#[tokio::test(start_paused = true)]
async fn an_event_without_an_id_is_refused_whatever_its_method() {
    let receiver = Receiver::new(Policy::webhook());
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        assert_eq!(receiver.send(Request::builder().method(method).uri("/200"), "").await, (400, false, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_resumes_for_a_week_and_is_remembered_for_a_month() {
    let receiver = Receiver::new(Policy::webhook());
    assert_eq!(receiver.deliver(500).await, (500, false, 1));
    sleep(6 * DAY).await;
    assert_eq!(receiver.deliver(200).await, (200, false, 1));
    sleep(29 * DAY).await;
    assert_eq!(receiver.deliver(200).await, (200, true, 1));
}

#[tokio::test(start_paused = true)]
async fn the_id_can_be_in_the_body() {
    let receiver = Receiver::new(Policy::webhook().key(KeySource::json_member("id")));
    let body = r#"{"data": {"id": "ch_1"}, "id": "evt_1"}"#;
    assert_eq!(receiver.send(Request::post("/200"), body).await, (200, false, 1));
    assert_eq!(receiver.send(Request::post("/200"), r#"{"id": "evt_1"}"#).await, (200, true, 1));
}

#[tokio::test(start_paused = true)]
async fn the_completer_finishes_an_event_whose_sender_gave_up() {
    let receiver = Receiver::new(Policy::webhook());
    assert_eq!(receiver.deliver(500).await, (500, false, 1));
    receiver.idempotency.completer(receiver.app.clone(), async |_| Some(204_u16)).spawn().unwrap();
    sleep(Duration::from_mins(5)).await;
    assert_eq!(receiver.deliver(500).await, (204, true, 1));
}
