//! What a metrics recorder costs.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::duel::{Duel, Work};
use crate::plan::Plan;
use crate::report::{Goal, Section};
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (&Postgres::start(), Section::default());
    for setup in [Setup::MEMORY, Setup::POSTGRES] {
        let contenders =
            [("With a recorder", Setup { metrics: true, ..setup.clone() }), (setup.store.name(), setup)];
        let rows = [(Work::fresh(64), Goal::AtLeast(0.9))];
        Duel { plan, cluster, contenders }.table(&mut section, &rows).await?;
    }
    Ok(section)
}
