//! The disk that one stored response takes.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::load::{Arrival, Requests};
use crate::plan::Plan;
use crate::records::stored_bytes;
use crate::report::{Goal, Section};
use crate::server::Server;
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (Postgres::start(), Section::default());
    let mut found = Vec::new();
    for setup in [Setup::POSTGRES, Setup::CRATESTACK] {
        let server = Server::start(&setup, &cluster).await?;
        while server.count().await? < plan.size(50_000) {
            server.load(Requests::FRESH, Arrival::Closed(64), plan.time() / 4).await?;
        }
        let (count, database) = (server.count().await? as f64, server.database());
        let written = stored_bytes(database)?;
        let indexes: f64 =
            database.sql("select sum(pg_indexes_size(relid)) from pg_stat_user_tables").parse()?;
        database.sql("vacuum full");
        found.push([written, indexes, stored_bytes(database)?].map(|bytes| bytes / count));
    }
    section.table("Bytes for each response | onceward | cratestack | Ratio | Goal");
    let rows = [
        ("Table and indexes, as written", Goal::AtMost(1.0)),
        ("The indexes alone", Goal::None),
        ("Table and indexes, after `VACUUM FULL`", Goal::AtMost(1.0)),
    ];
    for (at, (name, goal)) in rows.into_iter().enumerate() {
        section.row(format!("{name} | {}", goal.compare([found[0][at], found[1][at]])));
    }
    Ok(section)
}
