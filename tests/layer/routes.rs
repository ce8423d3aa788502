//! The layer in an axum router.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::{Extension, Router, routing};
use onceward_server::store::Store;
use onceward_server::{Idempotency, MemoryStore, PostgresStore};
use tower::ServiceExt;

use crate::rig::*;

async fn send(router: &Router, call: Call) -> Answer {
    Answer::read(router.clone().oneshot(call.0).await.unwrap()).await
}

async fn serves_on(store: impl Store) {
    async fn charge(Extension(count): Extension<Arc<AtomicUsize>>, amount: String) -> String {
        format!("charge {} of {amount}", count.fetch_add(1, SeqCst) + 1)
    }
    let idempotency = Idempotency::new(store, scope());
    let router: Router = Router::new()
        .route("/charges", routing::post(charge))
        .layer(idempotency.layer())
        .layer(Extension(Arc::new(AtomicUsize::new(0))));
    send(&router, post("k").body("5")).await.is("200 final").says("charge 1 of 5");
    send(&router, post("k").body("5")).await.is("200 final replayed").says("charge 1 of 5");
    send(&router, post("k").body("6")).await.is("422 key-reused");
    send(&router, post("l").body("6")).await.is("200 final").says("charge 2 of 6");
}

#[tokio::test]
async fn one_router_runs_on_both_stores_by_changing_one_line() {
    let pool = sqlx::PgPool::connect_lazy(&Site::database().url()).unwrap();
    serves_on(MemoryStore::new()).await;
    serves_on(PostgresStore::new(pool).await.unwrap()).await;
}

#[tokio::test]
async fn the_path_under_nest_is_the_full_one() {
    let inner =
        Router::new().route("/pay", routing::post("paid")).layer(Site::memory().node().idempotency.layer());
    let router = Router::new().nest("/a", inner.clone()).nest("/b", inner);
    send(&router, post("k").to("/a/pay")).await.is("200 final");
    send(&router, post("k").to("/b/pay")).await.is("422 key-reused");
}

#[tokio::test]
async fn an_override_holds_for_its_method_and_route_alone() {
    let layer = Site::memory().node().idempotency.layer();
    let layer = layer.route(Method::POST, "/v1/rides/{id}", Policy::resumable()).unwrap();
    let layer = layer.route(Method::POST, "/v1/hooks/{*rest}", Policy::resumable()).unwrap();
    let layer = layer.route(Method::POST, "/v1/cars/own", Policy::resumable()).unwrap();
    let layer = layer.route(Method::POST, "/v1/hooks/{id}", Policy::plain()).unwrap();
    let paths =
        ["/rides/{ride}", "/rides/batch", "/rides/{ride}/tip", "/hooks/bank", "/hooks/{id}", "/cars/{car}"];
    let routes =
        paths.iter().fold(Router::new(), |router, path| router.route(path, routing::any(status(500))));
    let inside = Router::new().nest("/v1", routes.clone().layer(layer.clone()));
    let outside = Router::new().nest("/v1", routes).layer(layer);
    for (account, router) in [("inside", inside), ("outside", outside)] {
        for (method, path, gist) in [
            (Method::POST, "/v1/rides/7", "500 pending"),
            (Method::POST, "/v1/hooks/bank", "500 pending"),
            (Method::POST, "/v1/hooks/7", "500 unknown"),
            (Method::POST, "/v1/cars/own", "500 pending"),
            (Method::POST, "/v1/cars/other", "500 unknown"),
            (Method::PATCH, "/v1/rides/7", "500 unknown"),
            (Method::POST, "/v1/rides/7/tip", "500 unknown"),
            // Another handler, which has not declared that it is safe to run again.
            (Method::POST, "/v1/rides/batch", "500 unknown"),
        ] {
            let call = post(format!("{method} {path}")).account(account).method(method).to(path);
            assert_eq!((path, &*send(&router, call).await.gist()), (path, gist));
        }
    }
}

#[tokio::test]
async fn two_layers_on_one_route_are_an_error_that_keeps_no_key() {
    let node = Site::memory().node();
    let once = Router::new().route("/charges", routing::post("paid")).layer(node.idempotency.layer());
    let twice = once.clone().layer(node.idempotency.layer());
    for _ in 0..2 {
        send(&twice, post("k")).await.is("500 misconfigured").explains("two idempotency layers");
    }
    node.alert(AlertKind::Misconfigured).await;
    send(&once, post("k")).await.is("200 final").says("paid");
}

#[tokio::test]
async fn the_service_that_was_readied_is_the_one_that_is_called() {
    use tower::Service;

    /// Its clone is not ready.
    struct Permit(bool);
    impl Clone for Permit {
        fn clone(&self) -> Self {
            Self(false)
        }
    }
    impl<B> Service<http::Request<B>> for Permit {
        type Response = http::Response<String>;
        type Error = std::convert::Infallible;
        type Future = std::future::Ready<Result<Self::Response, Self::Error>>;

        fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), Self::Error>> {
            self.0 = true;
            Ok(()).into()
        }

        fn call(&mut self, _: http::Request<B>) -> Self::Future {
            std::future::ready(Ok(http::Response::new(format!("ready: {}", self.0))))
        }
    }
    let service = tower::Layer::layer(&Site::memory().node().idempotency.layer(), Permit(false));
    Answer::read(service.oneshot(post("k").0).await.unwrap()).await.says("ready: true");
}
