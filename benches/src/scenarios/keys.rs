//! ULID keys beside UUIDv4 keys, with an index larger than `shared_buffers`.

use anyhow::{Result, ensure};
use onceward_harness::Postgres;

use crate::load::{Arrival, Keys, Requests};
use crate::plan::Plan;
use crate::records::{NUMBERED, UUID, fill};
use crate::report::{Section, cells};
use crate::server::Server;
use crate::setup::Setup;
use crate::usage::MIB;

pub async fn run(plan: &Plan) -> Result<Section> {
    let buffers = plan.size(16);
    let postgres = Postgres::builder().setting("shared_buffers", &format!("{buffers}MB")).start();
    let mut tables = Vec::new();
    for (name, keys, filler) in [("ULID", Keys::Ulid, NUMBERED), ("UUIDv4", Keys::Uuid, UUID)] {
        let server = Server::start(&Setup::POSTGRES, &postgres).await?;
        fill(&server, Requests::FRESH, plan.size(1_000_000), filler).await?;
        tables.push((name, keys, server));
    }
    let measure = async |(_, keys, server): &(&str, Keys, Server)| {
        let number = |sql: &str| server.database().sql(sql).parse::<f64>();
        let index = number("select pg_relation_size('onceward_records_pkey')")? / MIB;
        ensure!(index > buffers as f64, "the index fits in shared_buffers");
        // The first change to a page after a checkpoint logs all of it, so both start from one.
        postgres.sql("checkpoint");
        let wal = || number("select pg_current_wal_lsn() - '0/0'");
        let (wal_before, count_before) = (wal()?, server.count().await?);
        let requests = Requests { keys: *keys, ..Requests::FRESH };
        let sample = server.measure(requests, Arrival::Closed(64), plan.time()).await?;
        let logged = (wal()? - wal_before) / (server.count().await? - count_before) as f64;
        Ok([index, sample.run.rate(), sample.run.latency(0.99), sample.store_cpu, logged])
    };
    let mut section = Section::default();
    section.table("Keys | Index, MiB | Fresh keys/s | p99, ms | Database CPU, µs | WAL, bytes a key");
    for (found, (name, ..)) in plan.compare(&tables, measure).await?.iter().zip(&tables) {
        section.row(format!("{name} | {}", cells(found)));
    }
    Ok(section)
}
