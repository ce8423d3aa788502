//! Prometheus metrics, set up as `ops/alerts.yml` and the dashboard expect them.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use http::Method;
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder};

const SECONDS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 30.];
const SIZES: [f64; 9] = [1., 2., 4., 8., 16., 32., 64., 128., 256.];

/// Installs the recorder, and gives the route to scrape.
pub(crate) fn install() -> Result<Router, BuildError> {
    // Without buckets the exporter makes summaries, which cannot be added up across nodes.
    let handle = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &SECONDS)?
        .set_buckets_for_metric(Matcher::Suffix("_batch_size".into()), &SIZES)?
        .install_recorder()?;
    let upkeep = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(Router::new().route("/metrics", get(async move || handle.render())))
}

/// Counts outside the layer, so that a rule can tell a layer that is off from a quiet night.
pub(crate) async fn count_request(request: Request, next: Next) -> Response {
    let method = match *request.method() {
        Method::POST => "POST",
        Method::PATCH => "PATCH",
        _ => "other",
    };
    metrics::counter!("http_requests_total", "method" => method).increment(1);
    next.run(request).await
}
