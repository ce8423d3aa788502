use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::routing::post;
use http::Request;
use onceward_server::{Console, Idempotency, MemoryStore, Operator, Scope};
use serde_json::{Value, json};
use tower::ServiceExt;

#[tokio::test(start_paused = true)]
async fn the_charts_cover_an_hour_with_no_recorder_and_leave_gaps_where_nothing_happened() {
    let idempotency = Idempotency::new(MemoryStore::new(), Scope::global());
    let console = Console::new(&idempotency, async |_| Ok::<_, Infallible>(Operator::new("reader")));
    let app = Router::new().route("/pay", post("paid")).layer(idempotency.layer()).merge(console.router());
    let send = async |request: http::request::Builder| {
        let response = app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        to_bytes(response.into_body(), usize::MAX).await.unwrap()
    };
    let node_after = async |minutes| {
        tokio::time::sleep(Duration::from_mins(minutes)).await;
        serde_json::from_slice::<Value>(&send(Request::get("/api/overview")).await).unwrap()["node"].take()
    };
    for key in ["a", "b", "c", "a"] {
        send(Request::post("/pay").header("idempotency-key", key)).await;
    }

    let node = node_after(59).await;
    let rates = [&node["window"], &node["points"][0], &node["points"][1]].map(|it| &it["duplicate_rate"]);
    assert_eq!(json!(rates), json!([0.25, 0.25, null]));
    assert!(node["points"][0]["store_p99_seconds"].is_f64() && node["window"]["drift"].is_null());

    let node = node_after(2).await;
    assert_eq!(node["points"].as_array().unwrap().len(), 240);
    assert_eq!(node["window"]["requests"], 0);
}
