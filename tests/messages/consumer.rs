//! The consumer's verdicts, on the memory store and a paused clock.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use onceward_server::{
    AlertKind, CallOutcome, Consumer, DeadLetter, Idempotency, MemoryStore, Message, Operation, Resolution,
    Scope, State, StepError, Verdict,
};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tower::BoxError;

const DAY: Duration = Duration::from_hours(24);

struct Shop {
    idempotency: Idempotency,
    consumer: Consumer,
    alerts: mpsc::UnboundedReceiver<AlertKind>,
    shipped: Arc<AtomicU32>,
}

impl Shop {
    fn open() -> Self {
        let (hook, alerts) = mpsc::unbounded_channel();
        // The clock jumps by days, and stops at each renewal and reaping on its way.
        let idempotency = Idempotency::builder(MemoryStore::new(), Scope::global())
            .lease(DAY)
            .reaper_interval(DAY / 4)
            .on_alert(move |alert| _ = hook.send(alert.kind));
        let idempotency = idempotency.build().unwrap();
        Self { consumer: idempotency.consumer(), idempotency, alerts, shipped: Arc::default() }
    }

    /// Ships once the handler gets that far, and then does `rest`. The output is the shipment's number.
    async fn deliver_then(
        &self,
        message: Message,
        rest: impl Future<Output = Result<(), BoxError>> + Send + 'static,
    ) -> Verdict<u32> {
        let shipped = self.shipped.clone();
        let handler = async move |op: Operation| {
            let ship = async |_| CallOutcome::Done(shipped.fetch_add(1, SeqCst) + 1);
            let number = op.foreign("shipped").at_most_once(ship).await?;
            rest.await.map(|()| number)
        };
        self.consumer.handle(message, handler).await
    }

    async fn deliver(&self, message: Message) -> Verdict<u32> {
        self.deliver_then(message, async { Ok(()) }).await
    }

    async fn state(&self) -> State {
        self.idempotency.lookup("orders", "evt_1").await.unwrap().unwrap().state
    }
}

fn event() -> Message {
    Message::new("orders", "evt_1")
}

/// The output, and whether it was replayed.
#[track_caller]
pub(crate) fn acknowledged<T: std::fmt::Debug>(verdict: Verdict<T>) -> (Option<T>, bool) {
    match verdict {
        Verdict::Acknowledge { output, replayed, .. } => (output, replayed),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub(crate) fn redelivered<T: std::fmt::Debug>(verdict: Verdict<T>) -> Duration {
    match verdict {
        Verdict::Redeliver(wait) => wait,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_is_acknowledged_with_the_first_output() {
    let shop = Shop::open();
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(1), false));
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(1), true));
    assert_eq!(acknowledged(shop.deliver(Message::new("orders", "evt_2")).await), (Some(2), false));
    assert_eq!(acknowledged(shop.deliver(Message::new("refunds", "evt_1")).await), (Some(3), false));
}

#[tokio::test(start_paused = true)]
async fn what_is_in_progress_is_never_acknowledged() {
    let shop = Shop::open();
    let duplicate = async {
        assert!(!redelivered(shop.deliver(event()).await).is_zero());
        assert_eq!(shop.state().await, State::Running);
    };
    let ((entered, inside), (release, released)) = (oneshot::channel(), oneshot::channel());
    let first = shop.deliver_then(event(), async {
        entered.send(()).unwrap();
        Ok(released.await?)
    });
    let (first, ()) = tokio::join!(first, async {
        inside.await.unwrap();
        duplicate.await;
        release.send(()).unwrap();
    });
    assert_eq!(acknowledged(first), (Some(1), false));
}

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_and_a_hang_each_resume_after_the_last_step() {
    let shop = Shop::open();
    redelivered(shop.deliver_then(event(), async { Err("the mailer is down".into()) }).await);
    redelivered(shop.deliver_then(event(), async { panic!("on purpose") }).await);
    redelivered(shop.deliver_then(event(), pending()).await);
    assert_eq!(shop.state().await, State::Pending);
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(1), false));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_gives_up_cuts_no_call_short() {
    let shop = Shop::open();
    let slow = async |op: Operation| {
        let ship = async |_| {
            sleep(Duration::from_secs(5)).await;
            CallOutcome::Done(7)
        };
        op.foreign("shipped").at_most_once(ship).await
    };
    timeout(Duration::from_secs(1), shop.consumer.handle(event(), slow)).await.unwrap_err();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(7), true));
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_starts_nothing() {
    let shop = Shop::open();
    shop.idempotency.drain().await;
    redelivered(shop.deliver(event()).await);
    assert_eq!(shop.shipped.load(SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn a_swallowed_step_error_is_not_acknowledged() {
    let shop = Shop::open();
    let careless = async |op: Operation| {
        _ = op.foreign("shipped").at_most_once(async |_| CallOutcome::<u32>::NotDone).await;
        Ok::<_, StepError>(0)
    };
    redelivered(shop.consumer.handle(event(), careless).await);
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(1), false));
}

#[tokio::test]
async fn a_lost_call_is_a_dead_letter_until_a_person_resolves_it() {
    let mut shop = Shop::open();
    let lose =
        async |op: Operation| op.foreign("shipped").at_most_once(async |_| CallOutcome::<u32>::Lost).await;
    let unknown = Verdict::DeadLetter(DeadLetter::OutcomeUnknown);
    assert_eq!(shop.consumer.handle(event(), lose).await, unknown);
    assert!(matches!(shop.alerts.recv().await, Some(AlertKind::Parked(_))));
    assert_eq!(shop.deliver(event()).await, unknown);

    let record = shop.idempotency.lookup("orders", "evt_1").await.unwrap().unwrap();
    let found = Resolution::step_done("shipped", 9).unwrap();
    shop.idempotency.resolve(&record, found, "on-call", "the carrier lists it").await.unwrap();
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(9), false));
    assert_eq!(shop.shipped.load(SeqCst), 0);
}

#[tokio::test]
async fn a_handler_that_has_lost_a_step_acknowledges_nothing() {
    let mut shop = Shop::open();
    redelivered(shop.deliver_then(event(), async { Err("cut short".into()) }).await);
    redelivered(shop.consumer.handle(event(), async |_| Ok::<_, StepError>(0)).await);
    assert_eq!(shop.alerts.recv().await, Some(AlertKind::StepMismatch));
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(1), false));
}

#[tokio::test(start_paused = true)]
async fn a_lost_call_is_redelivered_when_it_can_be_asked_about() {
    let (shop, margin) = (Shop::open(), Duration::from_secs(600));
    let handler = async move |op: Operation| {
        op.foreign("shipped")
            .queryable(margin, async |_| CallOutcome::Lost, async |_| CallOutcome::Done(4))
            .await
    };
    redelivered(shop.consumer.handle(event(), handler).await);
    assert!(redelivered(shop.consumer.handle(event(), handler).await) >= margin);
    sleep(redelivered(shop.consumer.handle(event(), handler).await)).await;
    assert_eq!(acknowledged(shop.consumer.handle(event(), handler).await), (Some(4), false));
}

#[tokio::test(start_paused = true)]
async fn a_payload_counts_only_where_it_is_given() {
    let (shop, reused) = (Shop::open(), Verdict::DeadLetter(DeadLetter::IdReused));
    acknowledged(shop.deliver(event().json(br#"{"a":1,"b":"x"}"#)).await);
    let respelled = br#" {"b": "\u0078", "a": 1}"#;
    assert_eq!(acknowledged(shop.deliver(event().json(respelled)).await), (Some(1), true));
    assert_eq!(shop.deliver(event().json(br#"{"a":2,"b":"x"}"#)).await, reused);

    let bytes = |payload| Message::new("orders", "evt_2").payload(payload);
    acknowledged(shop.deliver(bytes(b"{}")).await);
    assert_eq!(acknowledged(shop.deliver(bytes(b"{}")).await), (Some(2), true));
    assert_eq!(shop.deliver(bytes(b"{ }")).await, reused);
}

#[tokio::test(start_paused = true)]
async fn any_bytes_are_an_id() {
    let (shop, long) = (Shop::open(), "x".repeat(300));
    let longer = format!("{long}y");
    let ids: [&[u8]; 6] =
        [&[0; 16], &[0; 17], "événement".as_bytes(), long.as_bytes(), longer.as_bytes(), b"\"a\""];
    for replayed in [false, true] {
        for (id, number) in ids.iter().zip(1..) {
            assert_eq!(
                acknowledged(shop.deliver(Message::new("orders", id)).await),
                (Some(number), replayed)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_without_an_id_or_a_scope_is_set_aside() {
    let shop = Shop::open();
    for id in ["", "  ", "\t\n", &" ".repeat(300)] {
        assert_eq!(shop.deliver(Message::new("orders", id)).await, Verdict::DeadLetter(DeadLetter::NoId));
    }
    assert_eq!(shop.deliver(Message::new("", "evt_1")).await, Verdict::DeadLetter(DeadLetter::NoScope));
    assert_eq!(shop.shipped.load(SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn an_output_past_8_mib_is_acknowledged_and_not_replayed() {
    // As JSON, the text has two quotes.
    for (length, is_kept) in [((8 << 20) - 2, true), ((8 << 20) - 1, false)] {
        let (shop, handler) = (Shop::open(), async move |_| Ok::<_, StepError>("x".repeat(length)));
        for expected in [(Some(length), false), (is_kept.then_some(length), true)] {
            let (output, replayed) = acknowledged(shop.consumer.handle(event(), handler).await);
            assert_eq!((output.map(|text| text.len()), replayed), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_output_of_another_type_is_acknowledged_and_not_replayed() {
    let (shop, handler) = (Shop::open(), async |_| Ok::<_, StepError>("text".to_owned()));
    acknowledged(shop.deliver(event()).await);
    assert_eq!(acknowledged(shop.consumer.handle(event(), handler).await), (None, true));
}

#[tokio::test(start_paused = true)]
async fn a_message_is_remembered_for_thirty_days() {
    let shop = Shop::open();
    acknowledged(shop.deliver(event()).await);
    sleep(29 * DAY).await;
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(1), true));
    sleep(2 * DAY).await;
    assert_eq!(acknowledged(shop.deliver(event()).await), (Some(2), false));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_keeps_failing_is_a_dead_letter_after_its_window() {
    for (window, mut shop) in [(7 * DAY, Shop::open()), (DAY, Shop::open())] {
        if window == DAY {
            shop.consumer = shop.consumer.retry_window(window).unwrap();
        }
        let fail = async || shop.deliver_then(event(), async { Err("poison".into()) }).await;
        redelivered(fail().await);
        sleep(window - DAY / 24).await;
        redelivered(fail().await);
        sleep(DAY / 12).await;
        assert_eq!(fail().await, Verdict::DeadLetter(DeadLetter::OutcomeUnknown));
    }
}

#[tokio::test]
async fn settings_are_checked() {
    Shop::open().consumer.retention(Duration::ZERO).unwrap_err();
    Shop::open().consumer.retry_window(Duration::ZERO).unwrap_err();
}
