//! What encrypting records costs.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::duel::{Duel, Work};
use crate::plan::Plan;
use crate::report::{Goal, Section};
use crate::setup::Setup;

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (&Postgres::start(), Section::default());
    let contenders = [("Sealed", Setup { sealed: true, ..Setup::POSTGRES }), ("Not sealed", Setup::POSTGRES)];
    let rows = [Work::fresh(64), Work::REPLAYS].map(|work| (work, Goal::AtLeast(0.9)));
    Duel { plan, cluster, contenders }.table(&mut section, &rows).await?;
    Ok(section)
}
