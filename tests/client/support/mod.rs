mod api;
mod log;
mod places;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::time::Duration;

pub(crate) use api::{Api, RECEIPT, Reply, created, lost, reply, status};
use futures_util::TryStreamExt;
pub(crate) use log::Log;
use onceward_client::journal::Journal;
use onceward_client::{Client, ClientBuilder, Error, Failure, Pending, RequestBuilder, Response, Resumed};
pub(crate) use places::{File, Tables, on_every_journal};

pub(crate) const CHARGE: &str = r#"{"amount":2000}"#;

/// Makes three attempts, with hardly a wait between them.
pub(crate) fn hasty(url: impl AsRef<str>, journal: impl Journal) -> ClientBuilder {
    let wait = Duration::from_millis(1);
    let builder = Client::builder(url, journal).attempts(3).backoff(wait, wait);
    builder.http(|http| http.no_proxy().tls_certs_only([]))
}

pub(crate) fn charge(client: &Client) -> RequestBuilder {
    client.post("/charges").header("content-type", "application/json").body(CHARGE)
}

pub(crate) async fn pay(client: &Client, name: &str) -> Result<Response, Error> {
    charge(client).operation(name).send().await
}

pub(crate) async fn pending(client: &Client) -> Vec<Pending> {
    client.pending().try_collect().await.unwrap()
}

/// Resumes the one entry that there must be.
pub(crate) async fn resume_one(client: &Client) -> Result<Response, Error> {
    let mut resumed: Vec<Resumed> = client.resume(4).try_collect().await.unwrap();
    assert_eq!(resumed.len(), 1, "entries");
    resumed.remove(0).result
}

#[track_caller]
pub(crate) fn unknown(result: Result<impl Debug, Error>) -> Failure {
    match result {
        Err(Error::Unknown(failure)) => *failure,
        other => panic!("expected an unknown outcome, and got {other:?}"),
    }
}

/// The result in a word, or its status if it is final.
pub(crate) fn outcome(result: &Result<Response, Error>) -> String {
    match result {
        Ok(response) => response.status().as_str().to_owned(),
        Err(Error::NotDone(_)) => "not done".to_owned(),
        Err(Error::Unknown(_)) => "unknown".to_owned(),
        Err(Error::KeyReused(_)) => "key reused".to_owned(),
        Err(other) => onceward_examples::errors::with_causes(other),
    }
}

pub(crate) async fn serve(app: axum::Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}

pub(crate) use assert_matches;
