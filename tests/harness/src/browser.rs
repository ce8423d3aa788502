use std::path::Path;
use std::process::Command;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::{Process, Scratch, free_port, program, until, until_some};

/// Nothing but the pages under test is fetched. The pipe ends the browser when its driver ends.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
];

/// Headless Chromium with an empty profile, driven over WebDriver. Elements are named by CSS selectors.
#[derive(Debug)]
pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Process,
    _profile: Scratch,
}

impl Browser {
    /// Starts it on a blank page.
    pub async fn start() -> Self {
        let (profile, port) = (Scratch::new(), free_port());
        let mut command = Command::new(program("chromedriver"));
        command.arg(format!("--port={port}")).env("TMPDIR", profile.path());
        let driver = Process::serve_on(port, &mut command).await;

        let mut flags = FLAGS.to_vec();
        if profile.made_by_root() {
            // Chromium does not start as root with its sandbox.
            flags.push("--no-sandbox");
        }
        let capabilities = json!({
            "goog:chromeOptions": { "binary": program("chromium"), "args": flags },
            "goog:loggingPrefs": { "browser": "SEVERE" },
            "timeouts": { "script": 120_000 },
        });
        let http = reqwest::Client::builder().no_proxy().build().expect("could not make an HTTP client");
        let mut browser = Self { http, session: driver.url("/session"), _driver: driver, _profile: profile };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": capabilities } })).await;
        browser.session += &format!("/{}", session["sessionId"].as_str().expect("a session has an id"));
        browser
    }

    /// Goes to `url`, and waits until it has loaded.
    pub async fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).await;
    }

    /// Reloads the page, and waits until it has loaded.
    pub async fn reload(&self) {
        self.post("/refresh", json!({})).await;
    }

    /// Runs the body of an async function in the page, and gives what it returns.
    pub async fn run(&self, script: &str) -> Value {
        let script = format!("return (async () => {{ {script} }})()");
        self.post("/execute/sync", json!({ "script": script, "args": [] })).await
    }

    /// Waits for an element, and clicks it.
    pub async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    /// Clicks a link or a form's button, and waits until the next page has loaded.
    pub async fn follow(&self, selector: &str) {
        self.run("window.left = true").await;
        self.click(selector).await;
        let loaded =
            json!({ "script": "return !window.left && document.readyState == 'complete'", "args": [] });
        until("the next page", async || self.try_post("/execute/sync", &loaded).await == Ok(true.into()))
            .await;
    }

    /// Waits for a field, and types `text` over what it holds.
    pub async fn fill(&self, selector: &str, text: &str) {
        let field = self.element(selector).await;
        self.post(&format!("{field}/clear"), json!({})).await;
        self.post(&format!("{field}/value"), json!({ "text": text })).await;
    }

    /// Waits for an element, and gives the text that it shows.
    pub async fn text(&self, selector: &str) -> String {
        self.element(selector).await;
        let text = self.run(&format!("return document.querySelector({}).innerText", json!(selector))).await;
        text.as_str().expect("the element is an HTML one").to_owned()
    }

    /// The errors that pages have logged since the last call: exceptions, failed requests and blocked content.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({ "type": "browser" })).await;
        log.as_array().into_iter().flatten().map(|entry| entry["message"].to_string()).collect()
    }

    /// Sets the size of the viewport, in CSS pixels.
    pub async fn resize(&self, width: u32, height: u32) {
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
    }

    /// Saves the whole page as a PNG.
    pub async fn screenshot(&self, path: impl AsRef<Path>) {
        let shot = self.devtools("Page.captureScreenshot", json!({ "captureBeyondViewport": true })).await;
        let png = STANDARD.decode(shot["data"].as_str().unwrap_or_default()).expect("a picture in base64");
        std::fs::write(path, png).expect("could not save the screenshot");
    }

    /// Sends a command of the DevTools protocol.
    pub async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters })).await
    }

    async fn element(&self, selector: &str) -> String {
        let query = json!({ "using": "css selector", "value": selector });
        let found = until_some(selector, async || self.try_post("/element", &query).await.ok()).await;
        let id = found.as_object().and_then(|found| found.values().next()?.as_str());
        format!("/element/{}", id.expect("an element has an id"))
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, &body).await.unwrap_or_else(|error| panic!("{path} {body} failed: {error}"))
    }

    async fn try_post(&self, path: &str, body: &Value) -> Result<Value, String> {
        let request = self.http.post(format!("{}{path}", self.session)).json(body);
        let response = request.send().await.expect("the browser's driver is gone");
        let succeeded = response.status().is_success();
        let value = response.json::<Value>().await.expect("the driver answers in JSON")["value"].take();
        if succeeded { Ok(value) } else { Err(value["message"].to_string()) }
    }
}
