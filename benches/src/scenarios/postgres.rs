//! Fresh keys and replays over HTTP on PostgreSQL, beside cratestack.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::duel::{Duel, Work};
use crate::plan::Plan;
use crate::report::Goal::AtLeast;
use crate::report::{Chart, Section};
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (&Postgres::start(), Section::default());
    let contenders = [("onceward", Setup::POSTGRES), ("cratestack", Setup::CRATESTACK)];
    let names = [contenders[0].0, contenders[1].0];
    let rows = [
        (Work::fresh(1), AtLeast(1.0)),
        (Work::fresh(64), AtLeast(4.0)),
        (Work::fresh(256), AtLeast(5.0)),
        (Work::REPLAYS, AtLeast(5.0)),
    ];
    let groups = Duel { plan, cluster, contenders }.table(&mut section, &rows).await?;
    let title = "Requests a second over HTTP, on PostgreSQL with fsync on";
    section.chart("postgres", Chart::Bars { title, contenders: names, groups });
    Ok(section)
}
