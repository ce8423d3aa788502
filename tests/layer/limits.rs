//! Each limit of size, depth and count, under a cap on memory.
//!
//! That a refusal is quick shows in how little of the input it reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Limited};
use onceward_server::{MemoryStore, Operation, Resolution};
use tower::ServiceExt;

use crate::rig::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const LIMIT: usize = 8 * MIB;
static ZEROS: [u8; LIMIT + 1] = [0; LIMIT + 1];

on_both_stores!(bodies_of_8_mib_go_through_and_a_larger_response_is_not_stored);

/// Runs `test` on this thread, and checks the most that it held at once. What was made before does not count.
#[track_caller]
fn within(cap: usize, test: impl Future<Output = ()>) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let peak = allocation_counter::measure(|| runtime.block_on(test)).bytes_max;
    assert!(peak <= cap as u64, "{peak} bytes at once, and the cap is {cap}");
}

/// A body of no stated length, with a count of the bytes that have been read from it.
fn frames(size: usize, count: usize) -> (Body, Arc<AtomicUsize>) {
    let read = Arc::new(AtomicUsize::new(0));
    let counter = read.clone();
    let frames = (0..count).map(move |_| {
        counter.fetch_add(size, SeqCst);
        Ok::<_, std::io::Error>(ZEROS[..size].to_vec())
    });
    (Body::from_stream(stream::iter(frames)), read)
}

#[test]
fn a_key_past_255_characters_is_refused_unread_and_unquoted() {
    let (app, (body, read)) = (Site::memory().app(Policy::plain()), frames(KIB, usize::MAX));
    let huge = "k".repeat(MIB);
    let calls = [post(&huge).body(body), post(format!("\"{huge}\""))];
    within(64 * KIB, async {
        for call in calls {
            assert!(app.send(call).await.is("400 key-invalid").explains("255").body.len() < KIB);
        }
    });
    assert_eq!(read.load(SeqCst), 0);
}

#[test]
fn a_huge_key_in_a_body_costs_no_more_than_the_body() {
    let huge = "k".repeat(LIMIT - 16);
    for (source, call) in [
        (KeySource::json_member("key"), keyless().json(format!(r#"{{"key":"{huge}"}}"#))),
        (KeySource::form("key"), keyless().form(format!("key={huge}"))),
    ] {
        let app = Site::memory().app(Policy::plain().key(source));
        within(LIMIT + MIB, async { _ = app.send(call).await.is("400 key-invalid").explains("255") });
    }
}

#[test]
fn a_body_that_states_more_than_8_mib_is_refused_unread() {
    struct Stated(u64);
    impl http_body::Body for Stated {
        type Data = Bytes;
        type Error = std::io::Error;

        fn poll_frame(
            self: std::pin::Pin<&mut Self>,
            _: &mut std::task::Context<'_>,
        ) -> std::task::Poll<Option<Result<http_body::Frame<Bytes>, Self::Error>>> {
            panic!("the body was read")
        }

        fn size_hint(&self) -> http_body::SizeHint {
            http_body::SizeHint::with_exact(self.0)
        }
    }
    let app = Site::memory().app(Policy::plain());
    within(64 * KIB, async {
        for length in [LIMIT as u64 + 1, u64::MAX] {
            let call = post("k").body(Body::new(Stated(length)));
            app.send(call).await.is("413 body-too-large").explains("8388608 bytes");
        }
    });
}

#[test]
fn an_endless_body_is_refused_at_the_limit() {
    for (limit, frame) in [(LIMIT, 60_000), (64 * KIB, 1)] {
        let (app, (body, read)) =
            (Site::memory().app(Policy::plain().max_request_bytes(limit)), frames(frame, usize::MAX));
        // A buffer that grows holds its old and its new bytes for a moment.
        within(3 * limit + 128 * KIB, async {
            _ = app.send(post("k").body(body)).await.is("413 body-too-large")
        });
        assert!(read.load(SeqCst) <= limit + frame);
    }
}

#[tokio::test]
async fn a_smaller_limit_outside_the_layer_is_not_taken_for_a_broken_upload() {
    let body = Body::new(Limited::new(frames(KIB, 9).0, 8 * KIB));
    Site::memory().app(Policy::plain()).send(post("k").body(body)).await.is("413 body-too-large");
}

async fn bodies_of_8_mib_go_through_and_a_larger_response_is_not_stored(site: Site) {
    let app = site.app(Policy::resumable());
    let (largest, larger) = (&ZEROS[..LIMIT], &ZEROS[..]);
    app.send(post("k").body(larger)).await.is("413 body-too-large");
    app.send(post("k").body(largest).answered(largest)).await.is("200 final");
    assert!(app.send(post("k").body(largest)).await.is("200 final replayed").body == largest);
    assert!(app.send(post("larger").answered(larger)).await.is("200 final").body == larger);
    app.send(post("larger")).await.is("500 response-not-stored final");
}

#[test]
fn a_huge_response_flows_at_its_callers_pace() {
    let (app, (body, read)) = (Site::memory().app(Policy::plain()), frames(64 * KIB, 4096));
    within(4 * LIMIT, async {
        let (mut body, mut received) = (app.open(post("k").answered(body)).await.into_body(), 0);
        tokio::time::sleep(SECOND).await;
        assert!(read.load(SeqCst) < LIMIT + 2 * MIB);
        while let Some(frame) = body.frame().await {
            received += frame.unwrap().into_data().unwrap().len();
        }
        assert_eq!(received, 256 * MIB);
        app.send(post("k")).await.is("500 response-not-stored final");
    });
}

#[test]
fn json_past_a_depth_of_128_is_compared_as_bytes() {
    let app = Site::memory().app(Policy::plain().key(KeySource::json_member("key")));
    for (depth, respelled) in [(128, "201 final replayed"), (129, "422 key-reused"), (MIB, "422 key-reused")]
    {
        let nest = ["[", "]"].map(|bracket| bracket.repeat(depth - 1)).concat();
        let call = |space| keyless().json(format!(r#"{{"key":"{depth}",{space}"a":{nest}}}"#));
        let calls = [(call(""), "201 final"), (call(""), "201 final replayed"), (call(" "), respelled)];
        within(64 * KIB + 3 * nest.len(), async {
            for (call, gist) in calls {
                app.send(call).await.is(gist);
            }
        });
    }
}

#[test]
fn the_most_members_or_parameters_that_fit_cost_a_small_multiple_of_the_body() {
    let list = |item: fn(usize) -> String, glue| (0..100_000).rev().map(item).collect::<Vec<_>>().join(glue);
    let (object, form) =
        (format!("{{{}}}", list(|at| format!("\"{at}\":0"), ",")), list(|at| format!("{at}="), "&"));
    for (length, call) in [(object.len(), post("k").json(object)), (form.len(), post("k").form(form))] {
        let app = Site::memory().app(Policy::plain());
        within(12 * length, async { _ = app.send(call).await.is("201 final") });
    }
}

#[test]
fn a_full_memory_store_refuses_new_keys_and_forgets_none() {
    let node = Site::on(MemoryStore::with_capacity(MIB)).node();
    let app = node.app(Policy::plain());
    within(MIB + 128 * KIB, async {
        let mut stored = 0;
        while app.send(post(stored.to_string())).await.status == 201 {
            stored += 1;
        }
        app.send(post("new")).await.is("503 store-unavailable");
        assert!(stored > 500 && app.runs() == stored);
        for key in 0..stored {
            app.send(post(key.to_string())).await.is("201 final replayed");
        }
        assert!(node.alert(AlertKind::StoreUnavailable).await.detail.contains("capacity"));
    });
}

#[tokio::test]
async fn a_response_that_a_full_store_cannot_take_is_settled_without_its_body() {
    let app = Site::on(MemoryStore::with_capacity(MIB)).app(Policy::plain());
    assert_eq!(app.send(post("k").answered(&ZEROS[..MIB])).await.is("200 final").body.len(), MIB);
    app.send(post("k")).await.is("500 response-not-stored final");
}

#[test]
fn steps_past_8_mib_park_their_record() {
    async fn endless(op: Operation) -> onceward_server::StepError {
        for step in 0.. {
            let output = async |_| onceward_server::CallOutcome::Done("x".repeat(MIB));
            if let Err(error) = op.foreign(step.to_string()).deduplicated(output).await {
                assert_eq!(step, 7);
                return error;
            }
        }
        unreachable!()
    }
    let node = Site::memory().node();
    let layer = node.idempotency.layer_with(Policy::resumable()).unwrap();
    let router = axum::Router::new().route("/charges", axum::routing::post(endless)).layer(layer);
    within(5 * LIMIT, async {
        Answer::read(router.oneshot(post("k").0).await.unwrap()).await.is("500 outcome-unknown unknown");
        assert!(node.alert(AlertKind::Parked(ParkCause::StepNotRecordable)).await.detail.contains("8 MiB"));
    });
}

#[test]
fn a_resolutions_name_and_reason_end_at_4096_bytes() {
    let (node, long) = (Site::memory().node(), "x".repeat(MIB));
    within(128 * KIB, async {
        node.app(Policy::plain()).send(post("k").answered(status(500))).await;
        let record = node.find("k").await.unwrap();
        let resolve =
            async |by, reason| node.idempotency.resolve(&record, Resolution::NotDone, by, reason).await;
        for (by, reason) in [(&long[..], "seen"), ("on-call", &long[..4097])] {
            assert!(resolve(by, reason).await.unwrap_err().to_string().contains("4,096 bytes"));
        }
        resolve(&long[..4096], &long[..4096]).await.unwrap();
    });
}

#[test]
fn at_most_16384_alerts_wait_for_a_slow_hook() {
    let ((unblock, blocked), heard) = (std::sync::mpsc::channel::<()>(), Arc::new(AtomicUsize::new(0)));
    let count = heard.clone();
    let node = Site::memory().node_with(|it| {
        it.on_alert(move |_| {
            count.fetch_add(1, SeqCst);
            _ = blocked.recv();
        })
    });
    let app = node.app(Policy::plain());
    let fail =
        async |key: usize| app.send(post(key.to_string()).answered(status(500))).await.is("500 unknown");
    within(16 * MIB, async {
        fail(0).await;
        onceward_harness::until_blocking("the hook to block", || heard.load(SeqCst) == 1);
        for key in 1..16_400 {
            fail(key).await;
        }
        drop(unblock);
        node.idempotency.drain().await;
    });
    assert_eq!(heard.load(SeqCst), 1 + 16_384);
}

#[test]
fn at_most_16384_lost_claims_are_being_released_at_once() {
    let node = Site::memory().node_with(|it| it.without_reaper());
    let app = node.app(Policy::plain());
    node.link.fail(Op::Claim, Fault::Detain);
    node.link.fail(Op::Write, Fault::Hang);
    within(64 * MIB, async {
        for key in 0..16_400 {
            app.send(post(key.to_string())).await.is("503 store-unavailable");
        }
        tokio::time::sleep(SECOND).await;
    });
    assert_eq!(node.link.calls(Op::Write), 16_384);
}
