//! Ways in which real services have charged twice.

use http::StatusCode;
use onceward_harness::{Postgres, until};
use onceward_server::State;

use super::{City, begin, book, insist, logs};

#[tokio::test(flavor = "multi_thread")]
async fn a_status_query_that_fails_or_comes_back_empty_causes_no_resend() {
    let city = City::new("ask").await;
    let server = city.server(&["--call-timeout-ms", "1500"]).await;
    drop(city.provider.hold());
    let answers = [
        (StatusCode::BAD_GATEWAY, "down"),
        (StatusCode::OK, ""),
        (StatusCode::OK, "{}"),
        (StatusCode::OK, "[]"),
    ];
    for answer in answers {
        city.provider.set_query_answer(Some(answer));
        let asked = city.provider.queries();
        until("a query", async || {
            assert_eq!(book(&server, "r").await.gist(), "503 attempt-failed pending", "{answer:?}");
            city.provider.queries() > asked
        })
        .await;
    }
    city.provider.set_query_answer(None);
    assert_eq!((insist(&server, "r").await.status.as_u16(), city.provider.calls()), (201, 1));
    city.assert_charged_once("r").await;
}

/// EC2: a late retry made an instance again after it had been terminated.
#[tokio::test(flavor = "multi_thread")]
async fn a_retry_after_the_ride_was_deleted_replays_and_creates_nothing() {
    let city = City::new("park").await;
    let mut server = city.server(&[]).await;
    let first = book(&server, "r").await;
    city.database.sql("delete from rides");
    server.restart().await;
    let retry = book(&server, "r").await;
    assert_eq!((&*retry.gist(), retry.body), ("201 final replayed", first.body));
    assert_eq!((city.rows("r").await, city.provider.calls()), (vec![], 1));
}

/// Zuora: a gateway's new code was taken for a failure that could be retried.
#[tokio::test(flavor = "multi_thread")]
async fn a_providers_unknown_code_raises_an_alert_and_stops_every_call() {
    let city = City::new("resend").await;
    let server = city.server(&["--completer-ms", "10"]).await;
    city.provider.set_code("136");
    for _ in 0..3 {
        assert_eq!(book(&server, "strange").await.gist(), "500 outcome-unknown unknown");
    }
    logs(&server, "a provider's answer was not recognized").await;
    logs(&server, "136").await;

    // Once the completer has finished a later ride, it has had its chance at this one.
    city.provider.set_code("approved");
    drop(city.provider.hold());
    assert_eq!(book(&server, "later").await.status, 503);
    city.observer.reaches("later", State::Finished).await;
    assert_eq!((city.observer.record("strange").await.state, city.provider.calls()), (State::Parked, 1 + 2));
}

/// Twilio: the charge went through, the write did not, and the loop charged again.
#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_turns_read_only_after_the_charge_raises_an_alert_and_stops_every_call() {
    let mut postgres = Postgres::start();
    // A step that resends, so that only the missing intent holds it back.
    let city = City::on(postgres.database(), "resend").await;
    let server = city.server(&["--completer-ms", "10", "--lease-ms", "1000"]).await;
    let (mut hold, request) = (city.provider.hold(), begin(&server, "r"));
    hold.charged().await;
    postgres.configure("default_transaction_read_only", "on");
    hold.release();
    logs(&server, "store-unavailable").await;
    until("the lease to lapse", async || {
        city.database.sql("select due < now() from onceward_records") == "t"
    })
    .await;
    for ride in ["r", "r", "another"] {
        assert_eq!(book(&server, ride).await.gist(), "503 store-unavailable");
    }
    assert_eq!(city.provider.calls(), 1);

    postgres.configure("default_transaction_read_only", "off");
    assert_eq!(request.await.unwrap().unwrap().gist(), "503 attempt-failed pending");
    assert_eq!(insist(&server, "r").await.status, 201);
    city.assert_charged_once("r").await;
}
