//! The rates of two contenders over HTTP, side by side.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::load::{Arrival, Keys, Requests};
use crate::plan::Plan;
use crate::report::{Goal, Section};
use crate::server::Server;
use crate::setup::Setup;

/// A kind of key, and how many connections send it.
#[derive(Clone, Copy)]
pub struct Work(pub Keys, pub usize);

impl Work {
    pub const REPLAYS: Self = Self(Keys::Known(2000), 64);

    pub const fn fresh(connections: usize) -> Self {
        Self(Keys::Ulid, connections)
    }

    pub fn name(self) -> String {
        let Self(keys, connections) = self;
        let kind = if let Keys::Known(_) = keys { "Replays" } else { "Fresh keys" };
        format!("{kind}, {connections} connection{}", if connections == 1 { "" } else { "s" })
    }

    pub fn requests(self) -> Requests {
        Requests { keys: self.0, ..Requests::FRESH }
    }
}

pub struct Duel<'a> {
    pub plan: &'a Plan,
    pub cluster: &'a Postgres,
    /// The one that the goals are about comes first.
    pub contenders: [(&'static str, Setup); 2],
}

impl Duel<'_> {
    /// Adds a table with a row for each kind of work, and gives each row's name and rates.
    pub async fn table(
        &self,
        section: &mut Section,
        rows: &[(Work, Goal)],
    ) -> Result<Vec<(String, [f64; 2])>> {
        let [(first, _), (second, _)] = &self.contenders;
        section.table(&format!(
            "Requests/s | {first} | {second} | Ratio | Goal | {first}, CPU µs | {second}, CPU µs"
        ));
        let mut rates = Vec::new();
        for &(work, goal) in rows {
            let measure = async |(_, setup): &(&str, Setup)| {
                let arrival = Arrival::Closed(work.1);
                let sample =
                    Server::sample(setup, self.cluster, work.requests(), arrival, self.plan.time()).await?;
                Ok([sample.run.rate(), sample.server_cpu, sample.store_cpu])
            };
            let found = self.plan.compare(&self.contenders, measure).await?;
            let pair = [found[0][0], found[1][0]];
            let cpu = [found[0], found[1]].map(|it| match it {
                [_, server, 0.0] => format!("{server:.1}"),
                [_, server, store] => format!("{server:.1} + {store:.1}"),
            });
            section.row(format!("{} | {} | {}", work.name(), goal.compare(pair), cpu.join(" | ")));
            rates.push((work.name(), pair));
        }
        Ok(rates)
    }
}
