//! Pays the same invoices twice through a network that loses replies, cuts connections and duplicates requests:
//! first with a plain retry loop, then with onceward on both sides.
//!
//! ```sh
//! cargo run --example demo                              # no database needed
//! cargo run --example demo -- postgres://localhost/test
//! ```

mod bank;
mod callers;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::middleware::map_response_with_state;
use clap::Parser;
use futures_util::{StreamExt, stream};
use onceward_client::{BoxError, Client};
use onceward_examples::proxy::{Fault, Proxy};
use onceward_examples::stores;
use onceward_server::{Idempotency, Scope};
use tokio::net::TcpListener;

use crate::bank::{Bank, Payment, Receipt};

const PAYMENTS: usize = 300;
const FAULTS: [(Fault, f64); 6] = [
    (Fault::DropReply, 0.06),
    (Fault::CutReply, 0.02),
    (Fault::CutRequest, 0.02),
    (Fault::HangUp, 0.03),
    (Fault::Late(Duration::from_millis(300)), 0.02),
    (Fault::Duplicate, 0.05),
];

/// Sends payments through a faulty network, without onceward and with it, and counts the charges.
#[derive(Parser)]
struct Arguments {
    /// Where the server keeps its records: `memory`, or a PostgreSQL URL.
    #[arg(default_value = "memory")]
    store: String,
    /// Fixes the order of the faults.
    #[arg(long, default_value_t = fastrand::u64(..), hide_default_value = true)]
    seed: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    demo(Arguments::parse()).await.unwrap_or_else(|error| {
        eprintln!("the demo could not run: {error}");
        ExitCode::FAILURE
    })
}

async fn demo(Arguments { store, seed }: Arguments) -> Result<ExitCode, BoxError> {
    // This bank has one customer. A real one takes the scope from the caller's identity.
    let idempotency = Idempotency::new(stores::open(&store).await?, Scope::global());

    let trial = Trial::start(seed, |routes| routes).await?;
    let (http, url) = (reqwest::Client::new(), trial.network.url("/charges"));
    let plain = trial.pay_all(async |payment| callers::plain(&http, &url, &payment).await).await;

    let trial = Trial::start(seed, |routes| routes.layer(idempotency.layer())).await?;
    let folder = tempfile::tempdir()?;
    let client = Client::open(trial.network.url(""), folder.path().join("payments.db")).await?;
    let pair = trial.pay_all(async |payment| callers::onceward(&client, &payment).await).await;

    println!("{:16}{:>13}{:>10}", "", "plain retries", "onceward");
    for ((name, plain), (_, pair)) in plain.rows().into_iter().zip(pair.rows()) {
        println!("{name:16}{plain:>13}{pair:>10}");
    }
    if pair.doubled + pair.lost > 0 {
        eprintln!("onceward doubled {} and lost {} payments, with --seed {seed}", pair.doubled, pair.lost);
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// A bank, and the network before it.
struct Trial {
    bank: Arc<Bank>,
    network: Proxy,
}

impl Trial {
    async fn start(seed: u64, protect: impl FnOnce(Router) -> Router) -> std::io::Result<Self> {
        let (bank, listener) = (Arc::default(), TcpListener::bind("127.0.0.1:0").await?);
        let app = protect(bank::routes(&bank)).layer(map_response_with_state(bank.clone(), bank::observe));
        let network = Proxy::start(listener.local_addr()?, seed)?;
        network.set_faults(&FAULTS);
        tokio::spawn(axum::serve(listener, app).into_future());
        Ok(Self { bank, network })
    }

    async fn pay_all(self, pay: impl AsyncFn(Payment) -> Option<Receipt>) -> Tally {
        let payments = stream::iter(0..PAYMENTS).map(|invoice| Payment { invoice, amount: 2000 });
        let one = async |payment: Payment| (payment.invoice, pay(payment).await);
        let receipts: Vec<_> = payments.map(one).buffer_unordered(32).collect().await;
        self.network.drained().await;

        let ledger = self.bank.ledger.lock().expect("no holder panics");
        let is_true = |(invoice, receipt): &(usize, Option<Receipt>)| {
            receipt.as_ref().is_some_and(|receipt| ledger.get(receipt.line) == Some(invoice))
        };
        Tally {
            attempts: self.network.exchanges() as usize,
            charges: ledger.len(),
            doubled: ledger.len() - ledger.iter().collect::<HashSet<_>>().len(),
            lost: receipts.iter().filter(|it| !is_true(it)).count(),
            replays: self.bank.replays.load(Relaxed),
            conflicts: self.bank.conflicts.load(Relaxed),
        }
    }
}

struct Tally {
    /// Requests that the caller sent. The network's own duplicates come on top.
    attempts: usize,
    charges: usize,
    /// Charges of an invoice after its first.
    doubled: usize,
    /// Payments whose caller holds no receipt for a charge of that invoice.
    lost: usize,
    replays: usize,
    conflicts: usize,
}

impl Tally {
    fn rows(&self) -> [(&str, usize); 6] {
        [
            ("payments", PAYMENTS),
            ("attempts", self.attempts),
            ("charges", self.charges),
            ("double charges", self.doubled),
            ("replays", self.replays),
            ("conflicts", self.conflicts),
        ]
    }
}
