//! The console in Chromium. Screenshots are left in `target/tmp`.

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use onceward_client::Error;
use onceward_harness::Browser;
use serde_json::{Value, json};

use crate::example::{caller, fetch, start};
use crate::service::{Service, at, serve};

/// Breaks out of text, of an attribute, of a text area and of a query.
const MARKUP: &str = "x\"'></textarea><img id=made src=x>&amp;key=#+%41";

async fn signed_in(service: &Service, who: &str) -> Browser {
    let browser = Browser::start().await;
    browser
        .devtools("Network.setCookie", json!({ "name": "who", "value": who, "url": service.origin }))
        .await;
    browser
}

async fn value(browser: &Browser, field: &str) -> Value {
    browser.run(&format!("return document.querySelector('{field}').value")).await
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_parked_payment_is_resolved_and_its_caller_gets_the_answer() {
    let (server, browser) = (start(&["--rate", "0"]).await, Browser::start().await);
    let screenshot = |name| browser.screenshot(format!("{}/console-{name}.png", env!("CARGO_TARGET_TMPDIR")));
    let (caller, order) =
        (caller(server.url("")), json!({ "order": "o-1", "cents": 2500, "card": "loses-answer" }));
    let pay = || caller.post("/payments").operation("o-1").json(&order).send();
    assert!(matches!(pay().await, Err(Error::Unknown(_))));

    browser.resize(1280, 800).await;
    browser.open(&server.url("/console/")).await;
    assert!(browser.text("#summary").await.contains("One parked record needs a decision"));
    screenshot("overview").await;
    browser.follow("#records a").await;
    let search = format!("/provider/charges/{}", browser.text("#steps li:last-child .derived").await);
    let charges: Value = serde_json::from_str(&fetch(&server, &search).await).unwrap();
    browser.click(".step-done summary").await;
    browser.fill(".step-done [name=output]", &charges[0].to_string()).await;
    browser.fill(".step-done [name=reason]", "The provider lists ch_1").await;
    screenshot("parked").await;
    browser.follow(".step-done button").await;
    assert!(browser.text("#history").await.contains("Resolved as step-done by on-call"));

    let answer = pay().await.unwrap();
    assert_eq!((answer.status().as_u16(), &answer.json::<Value>().unwrap()), (201, &charges[0]));
    assert_eq!(fetch(&server, &search).await.matches("ch_").count(), 1);
    browser.reload().await;
    assert_eq!(browser.text("#state").await, "finished");
    screenshot("finished").await;
    browser.follow(".home").await;
    assert!(browser.text("#summary").await.contains("Nothing needs a decision"));

    // The policy let the style sheet in, nothing was blocked, and nothing else was fetched.
    assert_eq!(
        browser.run("return getComputedStyle(document.querySelector('header')).display").await,
        "flex"
    );
    assert_eq!(browser.run("return performance.getEntriesByType('resource').length").await, 0);
    assert_eq!(browser.errors().await, [""; 0]);
    browser.resize(390, 800).await;
    assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth").await, true);
    screenshot("phone").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn text_stays_text_and_a_refused_form_keeps_it() {
    let service = Service::start().await;
    service.call_as(MARKUP, "/steps", MARKUP, MARKUP).await;
    let browser = signed_in(&service, "<b/id=made>resolver-reader").await;
    let assert_text = async |selector, times| {
        assert_eq!(browser.run("return document.querySelector('#made')").await, Value::Null);
        assert_eq!(browser.text(selector).await.matches(MARKUP).count(), times, "{selector}");
    };
    browser.open(&service.console("")).await;
    assert_text("#records", 2).await;
    browser.follow("#records a").await;
    for selector in ["h1", "#scope", "#steps", "#history", "#resolve"] {
        assert_text(selector, 1).await;
    }

    let body = format!("\n{MARKUP}\né");
    browser.click("details.done summary").await;
    browser.fill("details.done [name=body]", &body).await;
    browser.fill("details.done [name=reason]", MARKUP).await;
    browser.follow("details.done button").await;
    assert!(browser.text("#failure").await.contains("not JSON"));
    assert_eq!(value(&browser, "details.done [name=body]").await, body);
    browser.fill("details.done [name=headers]", "Content-Type: text/html\n\nLocation : /a:b").await;
    browser.follow("details.done button").await;
    assert_text("#history", 2).await;
    assert_text("#response", 1).await;
    let retry = service.call_as(MARKUP, "/steps", MARKUP, MARKUP).await;
    assert_eq!(retry.headers()["location"], "/a:b");
    assert_eq!(retry.text().await.unwrap(), body);

    browser.follow(".home").await;
    browser.fill("#find [name=scope]", MARKUP).await;
    browser.fill("#find [name=key]", MARKUP).await;
    browser.follow("#find button").await;
    assert_eq!(browser.text("#state").await, "finished");

    // Even markup that got in could run no script.
    let script = "const script = document.createElement('script'); script.text = 'window.ran = true';
                  document.body.append(script); return !!window.ran";
    assert_eq!(browser.run(script).await, false);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn only_the_consoles_own_current_form_resolves() {
    let service = Service::start().await;
    for number in 0..51 {
        service.call("/park", &format!("k{number}")).await;
    }
    let browser = signed_in(&service, "resolver").await;
    let form = format!(
        "<form method=post action='{}'><input name=version value={}><input name=verdict value=not-done>\
         <input name=reason value=r><button>Go</button></form>",
        service.console(&at("", "k0")),
        service.record("k0").await["version"],
    );
    // Another port is another origin, and still gets the cookie.
    browser.open(&serve(Router::new().route("/", get(Html(form)))).await).await;
    browser.follow("button").await;
    assert!(browser.text("body").await.contains("another site"));
    assert_eq!(service.record("k0").await["state"], "parked");

    browser.open(&service.console("")).await;
    browser.follow("[rel=next]").await;
    assert_eq!(browser.run("return document.querySelectorAll('#records a').length").await, 1);
    browser.follow("#records a").await;
    let key = browser.text("h1 code").await;
    service.resolve(&key, json!({ "verdict": "not-done" })).await;
    service.call("/park", &key).await;
    browser.click("details.not-done summary").await;
    browser.fill("details.not-done [name=reason]", "Not in the report").await;
    browser.follow("details.not-done button").await;
    assert!(browser.text("#failure").await.contains("has changed"));
    assert_eq!(browser.text("#state").await, "parked");
    browser.follow("details.not-done button").await;
    assert_eq!(browser.text("#state").await, "not-done");
}
