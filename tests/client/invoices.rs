//! The `invoices` example, killed again and again. `INVOICES` sets the size of the batch.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use onceward_harness::{Process, example, output, seed};
use onceward_server::{Idempotency, MemoryStore, Scope};
use serde_json::Value;
use tokio::sync::watch;

use crate::support::*;

const KILLS: usize = 20;

fn payer(url: &str, journal: &File, count: usize) -> Command {
    let mut command = example("invoices");
    command.args(["pay", url, "--count", &count.to_string(), "--journal"]).arg(journal.path());
    command
}

/// Holds back its answers from a given charge on, so that the payer cannot finish before it is killed.
struct Bank {
    url: String,
    ledger: watch::Sender<Vec<u64>>,
    hold_from: watch::Sender<usize>,
}

impl Bank {
    async fn start() -> Self {
        let (ledger, hold_from) = (watch::Sender::new(Vec::new()), watch::Sender::new(usize::MAX));
        let (noted, mut held) = (ledger.clone(), hold_from.subscribe());
        let charge = async move |Json(charge): Json<Value>| {
            noted.send_modify(|ledger| ledger.push(charge["invoice"].as_u64().unwrap()));
            let line = noted.borrow().len();
            _ = held.wait_for(|&from| line < from).await;
        };
        let layer = Idempotency::new(MemoryStore::new(), Scope::global()).layer();
        let address = serve(Router::new().route("/charges", post(charge)).layer(layer)).await;
        Self { url: format!("http://{address}"), ledger, hold_from }
    }

    async fn run_until(&self, charges: usize, payer: &mut Command) -> Process {
        self.hold_from.send_replace(charges);
        let (mut payer, mut ledger) = (Process::spawn(payer), self.ledger.subscribe());
        tokio::select! {
            _ = ledger.wait_for(|ledger| ledger.len() >= charges) => {}
            status = payer.wait() => panic!("the payer ended early, with {status}"),
        }
        payer
    }

    /// Runs the batch to its end, and gives the payer's peak memory in KiB where the system tells it.
    async fn run_all(&self, journal: &File, count: usize) -> Option<u64> {
        let mut payer = self.run_until(count, &mut payer(&self.url, journal, count)).await;
        let status = std::fs::read_to_string(format!("/proc/{}/status", payer.id())).unwrap_or_default();
        let peak = status.split_once("VmHWM:").and_then(|it| it.1.split_whitespace().next()?.parse().ok());
        self.hold_from.send_replace(usize::MAX);
        assert!(payer.wait().await.success());
        peak
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn twenty_kills_leave_one_charge_for_each_invoice() {
    let count = std::env::var("INVOICES").map_or(2000, |it| it.parse().expect("INVOICES must be a number"));
    assert!(count >= 2000, "a smaller batch could end before the last kill");
    let (bank, journal, mut random) = (Bank::start().await, File::new(), fastrand::Rng::with_seed(seed()));
    // Each run can put 64 charges past its moment.
    let mut moments = [(); KILLS].map(|()| random.usize(1..count - 64 * (KILLS + 1)));
    moments.sort();
    for (kill, moment) in moments.into_iter().enumerate() {
        let mut command = payer(&bank.url, &journal, count);
        // One kill in four comes while the payer starts, opens its journal or goes over what it has paid.
        let early = kill % 4 == 0;
        let mut payer = bank.run_until(if early { 0 } else { moment }, &mut command).await;
        tokio::time::sleep(Duration::from_micros(random.u64(..if early { 50_000 } else { 1 }))).await;
        payer.kill();
        assert_eq!(payer.exit_status().unwrap().signal(), Some(9));
    }
    let peak = bank.run_all(&journal, count).await;
    let mut ledger = bank.ledger.borrow().clone();
    ledger.sort();
    assert!(ledger.iter().copied().eq(1..=count as u64), "{} charges for {count} invoices", ledger.len());

    let small = Bank::start().await.run_all(&File::new(), 200).await;
    println!(
        "{count} invoices, {KILLS} kills, {} charges; peak {peak:?} KiB, and {small:?} for 200",
        ledger.len()
    );
    // SQLite's two page caches fill up, at 2 MiB each.
    assert!(peak <= small.map(|small| small + 12 * 1024), "memory grew with the batch");
}

#[tokio::test]
async fn the_examples_own_bank_counts_each_invoice_once() {
    let (bank, journal) = (Process::serve(example("invoices").arg("bank")).await, File::new());
    assert_eq!(output(&mut payer(&bank.url(""), &journal, 30)), "30 paid now, 0 paid earlier, 0 refused");
    assert_eq!(output(&mut payer(&bank.url(""), &journal, 50)), "20 paid now, 30 paid earlier, 0 refused");
    assert_eq!(reqwest::get(bank.url("/charges")).await.unwrap().text().await.unwrap(), "50\n");
}
