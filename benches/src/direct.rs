//! Calls a router in this process, so that no socket hides what a layer costs.

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, Request, header};
use cpu_time::ProcessTime;
use http_body_util::BodyExt;
use tower::Service;

use crate::apps;
use crate::payment::is_receipt;
use crate::setup::{App, Setup};

/// A contender on memory, and the requests that it gets.
pub struct Direct {
    router: Router,
    keys: Vec<HeaderValue>,
    media_type: HeaderValue,
    body: Bytes,
    has_layer: bool,
}

impl Direct {
    pub async fn new(setup: &Setup, count: usize, media_type: &str, body: Bytes) -> Result<Self> {
        let keys =
            (0..count).map(|_| ulid::Ulid::generate().to_string().parse()).collect::<Result<_, _>>()?;
        let router = apps::router(setup, "").await?;
        Ok(Self { router, keys, media_type: media_type.parse()?, body, has_layer: setup.app != App::Bare })
    }

    /// Sends each key once, and gives the CPU microseconds of one request. Passes after the first are replays.
    pub async fn pass(&mut self) -> Result<f64> {
        let start = ProcessTime::now();
        for key in &self.keys {
            let request = Request::post("/pay")
                .header(header::AUTHORIZATION, HeaderValue::from_static("Bearer account-0"))
                .header(header::CONTENT_TYPE, self.media_type.clone())
                .header("idempotency-key", key.clone())
                .body(Body::from(self.body.clone()))?;
            let (head, body) = self.router.call(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            ensure!(
                head.status == 201 && is_receipt(&body, key.as_bytes()),
                "the answer was {} {body:?}",
                head.status
            );
        }
        let cpu = start.elapsed().as_secs_f64() * 1e6 / self.keys.len() as f64;

        let count = self.router.call(Request::get("/count").body(Body::empty())?).await?;
        let ran: usize = serde_json::from_slice(&count.into_body().collect().await?.to_bytes())?;
        ensure!(
            !self.has_layer || ran == self.keys.len(),
            "the handler ran {ran} times for {} keys",
            self.keys.len()
        );
        Ok(cpu)
    }
}
