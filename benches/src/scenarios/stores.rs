//! A sharded store of one shard, and Valkey, each beside the plain PostgreSQL store.

use anyhow::Result;
use onceward_harness::Postgres;

use crate::duel::{Duel, Work};
use crate::plan::Plan;
use crate::report::{Goal, Section};
use crate::setup::{Setup, Store};

pub async fn run(plan: &Plan) -> Result<Section> {
    let (cluster, mut section) = (&Postgres::start(), Section::default());
    let even = Goal::AtLeast(1.0);
    for (store, rows) in [
        (Store::OneShard, &[(Work::fresh(64), Goal::AtLeast(0.9))][..]),
        (Store::Valkey, &[(Work::fresh(64), even), (Work::REPLAYS, even)]),
    ] {
        let contenders = [store, Store::Postgres].map(|store| (store.name(), Setup::onceward(store)));
        Duel { plan, cluster, contenders }.table(&mut section, rows).await?;
    }
    Ok(section)
}
