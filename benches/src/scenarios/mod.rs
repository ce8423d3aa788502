//! One file for each section of `docs/performance.md`.
//!
//! To add one, write its `run`, list it below, and give the page its two markers.

use anyhow::{Result, bail};

use crate::plan::Plan;
use crate::report::Section;

mod backlogs;
mod bodies;
mod client;
mod growth;
mod keys;
mod latency;
mod machine;
mod memory;
mod metrics;
mod overload;
mod postgres;
mod sealing;
mod shapes;
mod size;
mod steady;
mod steps;
mod stores;

macro_rules! scenarios {
    ($($name:ident,)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        pub async fn run(name: &str, plan: &Plan) -> Result<Section> {
            match name {
                $(stringify!($name) => $name::run(plan).await,)*
                _ => bail!("no scenario is named {name}"),
            }
        }
    };
}

scenarios! {
    machine,
    postgres,
    latency,
    size,
    memory,
    bodies,
    steps,
    metrics,
    sealing,
    stores,
    client,
    shapes,
    backlogs,
    steady,
    overload,
    keys,
    growth,
}
