//! The server under test, as a scenario sees it.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use onceward_harness::{Database, Postgres, Process};

use crate::load::{self, Arrival, Keys, Requests, Run};
use crate::payment::RECEIPT_WORD;
use crate::setup::{App, Setup};
use crate::storage::Storage;
use crate::usage;

/// A server process with an empty store of its own.
pub struct Server<'a> {
    // The process is dropped first, so that it never sees its store go.
    pub process: Process,
    pub storage: Storage<'a>,
    setup: Setup,
}

/// A run in which every answer was right, and the CPU microseconds that one request took.
pub struct Sample {
    pub run: Run,
    pub server_cpu: f64,
    pub store_cpu: f64,
}

impl<'a> Server<'a> {
    pub async fn start(setup: &Setup, cluster: &'a Postgres) -> Result<Self> {
        let storage = Storage::new(setup.store, cluster);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", &serde_json::to_string(setup)?, &storage.url()]);
        Ok(Self { process: Process::serve(&mut command).await, storage, setup: setup.clone() })
    }

    /// Measures a new server once.
    pub async fn sample(
        setup: &Setup,
        cluster: &'a Postgres,
        requests: Requests,
        arrival: Arrival,
        time: Duration,
    ) -> Result<Sample> {
        let server = Self::start(setup, cluster).await?;
        server.prime(requests).await?;
        let sample = server.measure(requests, arrival, time).await?;
        server.check_options().await?;
        Ok(sample)
    }

    pub fn database(&self) -> &Database {
        self.storage.database().expect("the server has a database")
    }

    /// How many times the handler has run.
    pub async fn count(&self) -> Result<usize> {
        Ok(reqwest::get(self.process.url("/count")).await?.json().await?)
    }

    /// Sends load. Fails if an answer is wrong, other than by refusing with 503.
    pub async fn offer(&self, requests: Requests, arrival: Arrival, time: Duration) -> Result<Run> {
        load::run(self.process.address(), requests, arrival, time).await
    }

    /// Sends load. Fails if an answer is wrong.
    pub async fn load(&self, requests: Requests, arrival: Arrival, time: Duration) -> Result<Run> {
        let run = self.offer(requests, arrival, time).await?;
        let refused = run.answers.iter().filter(|it| it.refused).count();
        ensure!(refused == 0, "{:?} refused {refused} of {} requests", self.setup.app, run.answers.len());
        Ok(run)
    }

    /// Gives the server the keys that these requests expect it to know.
    pub async fn prime(&self, requests: Requests) -> Result<()> {
        match requests.keys {
            Keys::Known(count) => load::prime(self.process.address(), requests, count).await,
            _ => Ok(()),
        }
    }

    /// Warms up and measures. Fails unless the handler ran once for each fresh key, and never for a known one.
    pub async fn measure(&self, requests: Requests, arrival: Arrival, time: Duration) -> Result<Sample> {
        self.load(requests, arrival, time / 6).await?;
        let (count, before) = (self.count().await?, self.cpu()?);
        let run = self.load(requests, arrival, time).await?;
        let (after, ran) = (self.cpu()?, self.count().await? - count);
        let replays = self.setup.app != App::Bare && matches!(requests.keys, Keys::Known(_));
        let expected = if replays { 0 } else { run.answers.len() };
        ensure!(ran == expected, "the handler ran {ran} times, not {expected}");
        let [server_cpu, store_cpu] =
            [0, 1].map(|at| (after[at] - before[at]) * 1e6 / run.answers.len() as f64);
        Ok(Sample { run, server_cpu, store_cpu })
    }

    /// An option that did nothing would seem to cost nothing.
    async fn check_options(&self) -> Result<()> {
        if self.setup.metrics {
            let page = reqwest::get(self.process.url("/metrics")).await?.text().await?;
            ensure!(page.contains("onceward_requests"), "the recorder counted no requests");
        }
        if let Some(database) = self.storage.database().filter(|_| self.setup.sealed) {
            let readable = format!(
                "select count(*) from onceward_records where position('{RECEIPT_WORD}' in response) > 0"
            );
            ensure!(database.sql(&readable) == "0", "responses were not sealed");
        }
        Ok(())
    }

    fn cpu(&self) -> Result<[f64; 2]> {
        let store = self.storage.process_id().map_or(Ok(0.0), usage::cpu_seconds);
        Ok([usage::cpu_seconds(self.process.id())?, store?])
    }
}
