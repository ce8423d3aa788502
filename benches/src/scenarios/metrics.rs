//! What a metrics recorder costs.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::duel::{Duel, Work};
use crate::plan::Plan;
use crate::report::{Goal, Section};
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (&Postgres::start(), Section::default());
    for (name, setup) in
        [("Memory, with a recorder", Setup::MEMORY), ("PostgreSQL, with a recorder", Setup::POSTGRES)]
    {
        let contenders = [(name, Setup { metrics: true, ..setup.clone() }), ("Without", setup)];
        let rows = [(Work::fresh(64), Goal::AtLeast(0.9))];
        Duel { plan, cluster, contenders }.table(&mut section, &rows).await?;
    }
    Ok(section)
}
