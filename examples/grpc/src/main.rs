//! A unary gRPC service that charges once for each `idempotency-key`.
//!
//! ```sh
//! cargo run --manifest-path examples/grpc/Cargo.toml -- 50051
//! ```
//!
//! The layer refuses gRPC, whose errors are HTTP 200, so the method calls the consumer. Its records are in memory: a
//! real service swaps in a `PostgresStore`.

use std::error::Error;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use onceward_server::{
    CallOutcome, Consumer, DeadLetter, Idempotency, MemoryStore, Message, Operation, Scope, Verdict,
};
use prost::Message as _;
use proto::payments_server::{Payments, PaymentsServer};
use proto::{ChargeReply, ChargeRequest};
use serde::{Deserialize, Serialize};
use tonic::{Request, Response, Status};

mod proto {
    tonic::include_proto!("payments");
}

/// A decline is a result, and is replayed like one. As an error, it would be tried again.
#[derive(Serialize, Deserialize)]
enum Charge {
    Approved(String),
    Declined,
}

#[derive(Clone)]
struct Account(String);

struct Service(Consumer);

#[tonic::async_trait]
impl Payments for Service {
    async fn charge(&self, request: Request<ChargeRequest>) -> Result<Response<ChargeReply>, Status> {
        let (metadata, extensions, order) = request.into_parts();
        let Account(account) = extensions.get().ok_or_else(|| Status::unauthenticated("no account"))?;
        let key = metadata.get("idempotency-key").map(|key| key.as_encoded_bytes()).unwrap_or_default();
        // Encoding it again drops the caller's spelling. The method's name keeps a key to one method.
        let message = Message::new(account, key).payload(&[b"Charge ", &*order.encode_to_vec()].concat());
        let handler = async move |op: Operation| {
            op.foreign("charged").at_most_once(async |_| charge_card(order.amount).await).await
        };
        match result(self.0.handle(message, handler).await)? {
            Charge::Approved(id) => Ok(Response::new(ChargeReply { id })),
            Charge::Declined => Err(Status::failed_precondition("the card was declined")),
        }
    }
}

/// Only `UNAVAILABLE` invites a retry.
fn result<T>(verdict: Verdict<T>) -> Result<T, Status> {
    match verdict {
        Verdict::Acknowledge { output, .. } => {
            output.ok_or_else(|| Status::data_loss("it was done, and its reply was not kept"))
        }
        Verdict::Redeliver(wait) => {
            let mut status = Status::unavailable("it is unfinished: call again with the same key");
            status.metadata_mut().insert("grpc-retry-pushback-ms", (wait.as_millis() as u64).into());
            Err(status)
        }
        Verdict::DeadLetter(DeadLetter::NoId) => Err(Status::invalid_argument("send an idempotency-key")),
        Verdict::DeadLetter(DeadLetter::IdReused) => {
            Err(Status::invalid_argument("the idempotency-key belongs to another call"))
        }
        Verdict::DeadLetter(why) => Err(Status::unknown(why.to_string())),
    }
}

/// Stands in for a provider that takes its time, and charges on every call.
async fn charge_card(amount: u64) -> CallOutcome<Charge> {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let number = CALLS.fetch_add(1, SeqCst);
    println!("call {number} to the provider, for {amount}");
    tokio::time::sleep(Duration::from_millis(200)).await;
    CallOutcome::Done(if amount > 10_000 {
        Charge::Declined
    } else {
        Charge::Approved(format!("ch_{number}"))
    })
}

/// Stands in for authentication: it takes `Bearer ACCOUNT` on trust.
fn authenticate(mut request: Request<()>) -> Result<Request<()>, Status> {
    let token =
        request.metadata().get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    let account = Account(token.ok_or_else(|| Status::unauthenticated("send a bearer token"))?.to_owned());
    request.extensions_mut().insert(account);
    Ok(request)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port =
        std::env::args().nth(1).and_then(|port| port.parse().ok()).ok_or("give a port to listen on")?;
    let consumer = Idempotency::new(MemoryStore::new(), Scope::global()).consumer();
    let service = PaymentsServer::with_interceptor(Service(consumer), authenticate);
    Ok(tonic::transport::Server::builder().serve((Ipv4Addr::LOCALHOST, port).into(), service).await?)
}
