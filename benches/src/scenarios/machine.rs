//! What the figures were measured on.

use std::io::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use onceward_harness::{output, program};
use procfs::{CpuInfo, Current, Meminfo};

use crate::plan::{Plan, quantile};
use crate::report::{Section, figure};
use crate::usage::MIB;

pub async fn run(_: &Plan) -> Result<Section> {
    let mut file = tempfile::tempfile()?;
    let mut syncs = Vec::new();
    for _ in 0..200 {
        let start = Instant::now();
        file.write_all(&[1; 8192])?;
        file.sync_data()?;
        syncs.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let valkey = output(Command::new(program("valkey-server")).arg("--version"));
    let mut section = Section::default();
    section.text(format!(
        "{} cores ({}) and {:.0} GiB of memory. Appending 8 KiB and syncing it takes {} ms. {}; {}; {}.",
        std::thread::available_parallelism()?,
        CpuInfo::current()?.model_name(0).unwrap_or("unknown model"),
        Meminfo::current()?.mem_total as f64 / MIB / 1024.0,
        figure(quantile(syncs, 0.5)),
        output(Command::new("rustc").arg("--version")),
        output(Command::new(program("postgres")).arg("--version")),
        valkey.split(" sha=").next().unwrap_or_default(),
    ));
    Ok(section)
}
