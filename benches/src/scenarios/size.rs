//! The disk that one stored response takes.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::load::{Arrival, Requests};
use crate::plan::Plan;
use crate::records::stored_bytes;
use crate::report::{Goal, Section};
use crate::server::Server;
use crate::setup::Setup;

const WAVES: usize = 10;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) =
        (Postgres::builder().setting("autovacuum", "off").start(), Section::default());
    let mut found = Vec::new();
    for setup in [Setup::POSTGRES, Setup::CRATESTACK] {
        let server = filled(&setup, &cluster, plan, 1).await?;
        let (count, database) = (server.count().await? as f64, server.database());
        let written = stored_bytes(database)?;
        let indexes: f64 =
            database.sql("select sum(pg_indexes_size(relid)) from pg_stat_user_tables").parse()?;
        database.sql("vacuum full");
        let packed = stored_bytes(database)?;
        let tended = filled(&setup, &cluster, plan, WAVES).await?;
        let tended = stored_bytes(tended.database())? / tended.count().await? as f64;
        found.push([tended, written / count, indexes / count, packed / count]);
    }
    section.table("Bytes for each response | onceward | cratestack | Ratio | Goal");
    let rows = [
        ("Table and indexes, vacuumed as they grow", Goal::AtMost(1.0)),
        ("Table and indexes, never vacuumed", Goal::AtMost(1.0)),
        ("The indexes alone, never vacuumed", Goal::None),
        ("Table and indexes, after `VACUUM FULL`", Goal::AtMost(1.0)),
    ];
    for (at, (name, goal)) in rows.into_iter().enumerate() {
        section.row(format!("{name} | {}", goal.compare([found[0][at], found[1][at]])));
    }
    Ok(section)
}

/// Stores 100,000 or more responses, with a plain vacuum between one wave and the next.
async fn filled<'a>(
    setup: &'a Setup,
    cluster: &'a Postgres,
    plan: &Plan,
    waves: usize,
) -> Result<Server<'a>> {
    let server = Server::start(setup, cluster).await?;
    for wave in 1..=waves {
        if wave > 1 {
            server.database().sql("vacuum");
        }
        while server.count().await? < plan.size(100_000) * wave / waves {
            server.load(Requests::FRESH, Arrival::Closed(64), plan.time() / 10).await?;
        }
    }
    Ok(server)
}
