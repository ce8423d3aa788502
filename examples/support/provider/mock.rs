use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use onceward_server::header;
use serde::Serialize;
use tokio::sync::oneshot;

use super::Order;

/// The provider's side. Its ledger is the truth about what was charged. Clones share it.
#[derive(Debug, Clone)]
pub struct MockProvider(Arc<Mutex<Books>>);

/// One line of the ledger.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Entry {
    /// Such as `ch_1`.
    pub id: String,
    /// The key that it came with.
    pub key: String,
    /// The order's reference.
    pub reference: String,
    /// The order's amount.
    pub amount: i64,
    /// What it was answered, such as `approved`.
    pub code: String,
}

/// Keeps one answer back after its charge was made. Dropping it loses that answer.
#[derive(Debug)]
pub struct Hold {
    charged: oneshot::Receiver<Entry>,
    release: oneshot::Sender<()>,
}

#[derive(Debug, Default)]
struct Books {
    deduplicates: bool,
    code: String,
    latency: Duration,
    query_answer: Option<(StatusCode, &'static str)>,
    hold: Option<(oneshot::Sender<Entry>, oneshot::Receiver<()>)>,
    ledger: Vec<Entry>,
    first_by_key: HashMap<String, usize>,
    calls: usize,
    queries: usize,
}

impl MockProvider {
    /// A provider that approves everything. Unless it `deduplicates`, it charges on every call.
    pub fn new(deduplicates: bool) -> Self {
        Self(Arc::new(Mutex::new(Books { deduplicates, code: "approved".into(), ..Books::default() })))
    }

    /// Its API, with `GET /charges` for the whole ledger.
    pub fn router(&self) -> Router {
        let list = async |State(provider): State<Self>| Json(provider.ledger());
        Router::new()
            .route("/charges", post(charge).get(list))
            .route("/charges/{key}", get(find))
            .with_state(self.clone())
    }

    /// Serves on a free loopback port for as long as the runtime lasts, and gives the URL.
    pub async fn serve(&self) -> io::Result<String> {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, self.router()).into_future());
        Ok(url)
    }

    /// Answers new charges with this code. Only `try_again` leaves no entry.
    pub fn set_code(&self, code: &str) {
        self.books().code = code.into();
    }

    /// Waits this long between charging and answering.
    pub fn set_latency(&self, latency: Duration) {
        self.books().latency = latency;
    }

    /// Answers status queries with this instead of the truth.
    pub fn set_query_answer(&self, answer: Option<(StatusCode, &'static str)>) {
        self.books().query_answer = answer;
    }

    /// Keeps the next charge's answer back.
    pub fn hold(&self) -> Hold {
        let ((tell, charged), (release, released)) = (oneshot::channel(), oneshot::channel());
        self.books().hold = Some((tell, released));
        Hold { charged, release }
    }

    /// Every charge, oldest first.
    pub fn ledger(&self) -> Vec<Entry> {
        self.books().ledger.clone()
    }

    /// How often it was told to charge, repeats and refusals included.
    pub fn calls(&self) -> usize {
        self.books().calls
    }

    /// How often it was asked about a key.
    pub fn queries(&self) -> usize {
        self.books().queries
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Hold {
    /// Waits until the charge has been made.
    pub async fn charged(&mut self) -> Entry {
        (&mut self.charged).await.expect("a later hold has replaced this one")
    }

    /// Lets the answer go.
    pub fn release(self) {
        _ = self.release.send(());
    }
}

impl Books {
    fn find(&self, key: &str) -> Option<Entry> {
        self.first_by_key.get(key).map(|&at| self.ledger[at].clone())
    }

    fn charge(&mut self, key: &str, Order { reference, amount }: Order) -> Option<Entry> {
        self.calls += 1;
        if self.code == "try_again" {
            return None;
        }
        self.find(key).filter(|_| self.deduplicates).or_else(|| {
            let id = format!("ch_{}", self.ledger.len() + 1);
            self.first_by_key.entry(key.into()).or_insert(self.ledger.len());
            self.ledger.push(Entry { id, key: key.into(), reference, amount, code: self.code.clone() });
            self.ledger.last().cloned()
        })
    }
}

async fn charge(
    State(provider): State<MockProvider>,
    headers: HeaderMap,
    Json(order): Json<Order>,
) -> Response {
    let Some(key) = headers.get(header::KEY).and_then(|key| key.to_str().ok()) else {
        return (StatusCode::BAD_REQUEST, "a charge needs an Idempotency-Key").into_response();
    };
    let (entry, latency, hold) = {
        let mut books = provider.books();
        let Some(entry) = books.charge(key.trim_matches('"'), order) else {
            let body = Json(serde_json::json!({ "code": "try_again" }));
            return (StatusCode::SERVICE_UNAVAILABLE, body).into_response();
        };
        (entry, books.latency, books.hold.take())
    };
    if let Some((charged, released)) = hold {
        _ = charged.send(entry.clone());
        if let Err(lost) = released.await {
            return Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>(lost)])).into_response();
        }
    }
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    Json(entry).into_response()
}

async fn find(State(provider): State<MockProvider>, Path(key): Path<String>) -> Response {
    let mut books = provider.books();
    books.queries += 1;
    match books.query_answer {
        Some(answer) => answer.into_response(),
        None => books.find(&key).map(Json).ok_or(StatusCode::NOT_FOUND).into_response(),
    }
}
