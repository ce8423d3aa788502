//! A reqwest client that retries a payment without ever paying twice.
//!
//! A retry is safe only under the first attempt's idempotency key, and a key kept in memory dies with its
//! process. This client writes the key and the request to a journal before the first byte is sent.
//!
//! ```no_run
//! # #[cfg(feature = "sqlite")]
//! # async fn pay(charge: serde_json::Value) -> Result<(), Box<dyn std::error::Error>> {
//! use onceward_client::{Client, Error};
//!
//! let client = Client::open("https://api.example.com", "state/payments.db").await?;
//! match client.post("/charges").operation("invoice-42").json(&charge).send().await {
//!     Ok(response) => println!("final: {}", response.status()),
//!     Err(Error::NotDone(_)) => println!("nothing happened, and nothing will"),
//!     Err(Error::Unknown(doubt)) => println!("{} may have been charged: do not pay another way", doubt.key()),
//!     Err(other) => return Err(other.into()),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! **Only a name makes your own rerun safe.** Without [`operation`](RequestBuilder::operation), each call of
//! `send` is a new payment. With it, a second call resumes the first or returns its result.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `rustls` (default) | HTTPS |
//! | `sqlite` (default) | `Client::open` and `SqliteJournal` |
//! | `postgres` | `PostgresJournal`, and `RequestBuilder::stage` for entries in your own transaction |
//! | `sealing` | `ClientBuilder::seal`, which encrypts entries |
//! | `middleware` | `Client::with_middleware`, for `reqwest-middleware` |
//! | `test-kit` | `journal::conformance`, for a journal of your own |

mod builder;
mod client;
mod credentials;
mod error;
pub mod journal;
#[cfg(feature = "middleware")]
mod middleware;
mod operation;
mod outcome;
mod profile;
mod request;
mod response;
mod retry;
mod task;
mod telemetry;

pub use builder::{BuildError, ClientBuilder};
pub use client::Client;
pub use credentials::{Attempt, Credentials};
pub use error::{BoxError, Cause, Error, Failure};
#[cfg(feature = "postgres")]
pub use journal::postgres::PostgresJournal;
#[cfg(feature = "sqlite")]
pub use journal::sqlite::SqliteJournal;
pub use journal::{error::JournalError, memory::MemoryJournal};
pub use onceward_protocol::{CallOutcome, InvalidKey, Key, ProblemCode};
#[cfg(feature = "sealing")]
pub use onceward_storage::seal::{DuplicateKeyId, Keyring, SealError};
#[cfg(feature = "postgres")]
pub use operation::Staged;
pub use operation::{Entries, Erased, OperationId, Pending, Resolution, Resumed};
pub use outcome::IntoOutcome;
pub use profile::{Profile, Verdict};
pub use request::RequestBuilder;
pub use reqwest::{self, Method, StatusCode, Url, header, multipart};
pub use response::{Response, StandIn, StatusError};
