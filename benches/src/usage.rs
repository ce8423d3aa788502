//! What a process has used.

use anyhow::Result;
use procfs::process::{Process, Stat, all_processes};

pub const MIB: f64 = (1 << 20) as f64;

/// A process and its living children.
pub fn family(id: u32) -> Result<impl Iterator<Item = Stat>> {
    let id = i32::try_from(id)?;
    Ok(all_processes()?.filter_map(|it| it.ok()?.stat().ok()).filter(move |it| it.pid == id || it.ppid == id))
}

/// The CPU seconds of a process and its children, living or reaped.
pub fn cpu_seconds(id: u32) -> Result<f64> {
    let ticks: u64 = family(id)?.map(|it| it.utime + it.stime + (it.cutime + it.cstime).unsigned_abs()).sum();
    Ok(ticks as f64 / procfs::ticks_per_second() as f64)
}

/// The resident memory of a process.
pub fn resident_mib(id: u32) -> Result<f64> {
    Ok((Process::new(id.try_into()?)?.stat()?.rss * procfs::page_size()) as f64 / MIB)
}
