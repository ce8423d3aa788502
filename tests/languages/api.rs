//! An API that counts its charges, behind a proxy that can lose its replies.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use axum::extract::Path;
use axum::middleware::map_request;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use onceward_examples::identity;
use onceward_examples::proxy::Proxy;
use onceward_server::{Idempotency, Mark, MemoryStore};
use serde_json::json;

pub(crate) struct Api {
    pub(crate) proxy: Proxy,
    charges: Arc<AtomicU32>,
}

impl Api {
    /// `POST /v1/charges` charges. So do `/v1/secrets` and `/v1/failures`, whose answers are a secret and a 500.
    pub(crate) async fn start(outside: impl FnOnce(Router) -> Router) -> Self {
        let charges = Arc::<AtomicU32>::default();
        let counted = charges.clone();
        let charge = move |Path(kind): Path<String>, _body: String| async move {
            let charge = Json(json!({ "id": format!("ch_{}", counted.fetch_add(1, SeqCst) + 1) }));
            match &*kind {
                "secrets" => (Mark::Secret, charge).into_response(),
                "failures" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
                _ => charge.into_response(),
            }
        };
        let app = Router::new()
            .route("/v1/{kind}", post(charge))
            .layer(Idempotency::new(MemoryStore::new(), identity::scope()).layer())
            .layer(map_request(identity::authenticate));
        Self { proxy: Proxy::start(serve(outside(app)).await, 0).unwrap(), charges }
    }

    pub(crate) fn charges(&self) -> u32 {
        self.charges.load(SeqCst)
    }
}

pub(crate) async fn serve(app: Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}
