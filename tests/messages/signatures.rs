//! The `webhook` example, as its sender sees it.

use std::time::SystemTime;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use onceward_harness::{Postgres, Process, example};
use onceward_server::header;
use sha2::Sha256;

const SECRET: &[u8] = b"the secret that the test's sender has";
const PAID: &str = r#"{"type": "payment.succeeded", "data": {"account": "acct_1", "amount": 5}}"#;

/// Signs with each secret, `age` seconds ago. Gives the status, and whether it was replayed.
async fn deliver(server: &Process, id: &str, body: &'static str, secrets: &[&[u8]], age: u64) -> (u16, bool) {
    let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - age;
    let sign = |secret: &&[u8]| {
        let mac =
            Hmac::<Sha256>::new_from_slice(secret).unwrap().chain_update(format!("{id}.{timestamp}.{body}"));
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    };
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(server.url("/webhooks"));
    let request = request
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", secrets.iter().map(sign).collect::<Vec<_>>().join(" "));
    let response = request.body(body).send().await.unwrap();
    (response.status().as_u16(), response.headers().contains_key(header::REPLAYED))
}

#[tokio::test]
async fn only_a_signed_event_is_credited_and_only_once() {
    let (database, secret) = (Postgres::shared().database(), format!("whsec_{}", STANDARD.encode(SECRET)));
    let mut server = Process::serve(
        example("webhook").args(["--database", &database.url()]).env("WEBHOOK_SECRET", secret),
    )
    .await;
    let refuses = async |server: &Process| {
        assert_eq!(deliver(server, "evt_1", PAID, &[], 0).await, (401, false));
        assert_eq!(deliver(server, "evt_1", PAID, &[b"another secret"], 0).await, (401, false));
        assert_eq!(deliver(server, "evt_1", PAID, &[SECRET], 3600).await, (401, false));
    };

    refuses(&server).await;
    assert_eq!(deliver(&server, "evt_1", "{", &[SECRET], 0).await, (400, false));
    assert_eq!(deliver(&server, "evt_1", PAID, &[SECRET], 0).await, (204, false));
    server.restart().await;
    assert_eq!(deliver(&server, "evt_1", PAID, &[b"an old secret", SECRET], 0).await, (204, true));
    refuses(&server).await;

    let other = r#"{"type": "customer.created", "data": {"name": "A"}}"#;
    assert_eq!(deliver(&server, "evt_2", other, &[SECRET], 0).await, (204, false));
    assert_eq!(database.sql("table credits"), "acct_1|5");
}
