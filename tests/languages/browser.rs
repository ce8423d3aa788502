//! The manual's `fetch` recipe in Chromium, on a page whose origin is not the API's.

use std::time::Duration;

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderName, HeaderValue};
use onceward_examples::proxy::Fault;
use onceward_harness::{Browser, until};
use onceward_server::header::{CORS_ALLOW, CORS_EXPOSE};
use serde_json::{Value, json};
use tower_http::cors::CorsLayer;

use crate::api::{Api, serve};
use crate::manual::recipe;

struct Checkout {
    api: Api,
    browser: Browser,
}

impl Checkout {
    async fn open(exposed: &[HeaderName]) -> Self {
        let site = Router::new()
            .route("/", get(Html("<!doctype html><title>Checkout</title>")))
            .route("/once.js", get(([(CONTENT_TYPE, "text/javascript")], recipe("js"))));
        let origin = format!("http://{}", serve(site).await);
        let cors = CorsLayer::new()
            .allow_origin(HeaderValue::try_from(&origin).unwrap())
            .allow_headers([[AUTHORIZATION, CONTENT_TYPE], CORS_ALLOW].concat())
            .expose_headers(exposed.to_vec())
            .max_age(Duration::from_hours(1));
        let checkout = Self { api: Api::start(|app| app.layer(cors)).await, browser: Browser::start().await };
        checkout.browser.open(&origin).await;
        checkout
    }

    /// An expression that pays, and gives the charge's id and whether it was replayed, or else what stopped it.
    fn payment(&self, name: &str, kind: &str, amount: u32) -> String {
        let url = self.api.proxy.url(&format!("/v1/{kind}"));
        format!(
            "import('/once.js')
                .then((it) => it.postOnce('{name}', '{url}', {{ amount: {amount} }}, {{ Authorization: 'Bearer acct_1' }}))
                .then(async (it) => [(await it.json()).id, it.headers.has('Idempotent-Replayed')])
                .catch((error) => [error.cause.status, error.cause.headers.get('Idempotency-Problem')])"
        )
    }

    async fn pay(&self, name: &str, kind: &str, amount: u32) -> Value {
        self.browser.run(&format!("return {}", self.payment(name, kind, amount))).await
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn one_charge_through_a_lost_reply_and_a_reload() {
    let checkout = Checkout::open(&CORS_EXPOSE).await;
    let Checkout { api, browser } = &checkout;
    // The browser now has its preflight, so each fault below meets a POST.
    assert_eq!(checkout.pay("order-1", "charges", 5).await, json!(["ch_1", false]));

    // More than Chromium hides by resending on its own, as it does when a connection that it reused breaks.
    [Fault::DropReply; 3].into_iter().for_each(|fault| api.proxy.inject(fault));
    assert_eq!(checkout.pay("order-2", "charges", 5).await, json!(["ch_2", true]));
    assert_eq!(api.proxy.faults(), 3);

    api.proxy.set_faults(&[(Fault::DropReply, 1.0)]);
    browser.run(&format!("window.before = {}", checkout.payment("order-3", "charges", 5))).await;
    until("the charge", async || api.charges() >= 3).await;
    browser.reload().await;
    assert_eq!(browser.run("return 'before' in window").await, false);
    api.proxy.set_faults(&[]);
    assert_eq!(checkout.pay("order-3", "charges", 5).await, json!(["ch_3", true]));

    // A name means once, even after its result was seen.
    assert_eq!(checkout.pay("order-1", "charges", 5).await, json!(["ch_1", true]));
    assert_eq!(api.charges(), 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn only_a_final_result_is_returned() {
    let checkout = Checkout::open(&CORS_EXPOSE).await;
    assert_eq!(checkout.pay("order-1", "secrets", 5).await, json!(["ch_1", false]));
    assert_eq!(checkout.pay("order-1", "secrets", 5).await, json!([500, "response-not-stored"]));
    assert_eq!(checkout.pay("order-1", "secrets", 6).await, json!([422, "key-reused"]));
    assert_eq!(checkout.pay("order-2", "failures", 5).await, json!([500, null]));

    // A key that was made a week ago, of which the server knows nothing now.
    let old = "JSON.stringify({ key: 'k1', since: Date.now() - 7 * 86400e3 })";
    checkout.browser.run(&format!("localStorage.setItem('once:order-3', {old})")).await;
    assert_eq!(checkout.pay("order-3", "charges", 5).await, json!([412, "key-expired"]));
    assert_eq!(checkout.api.charges(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn without_the_exposed_headers_nothing_is_confirmed() {
    let checkout = Checkout::open(&[]).await;
    assert_eq!(checkout.pay("order-1", "charges", 5).await, json!([200, null]));
    assert_eq!(checkout.api.charges(), 1);
}
