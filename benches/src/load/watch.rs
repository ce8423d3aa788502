//! Readings taken during a run.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::MissedTickBehavior;

use super::Run;

/// Takes a reading every `step` while `load` runs. Each comes with the time into the run at which it was begun.
pub async fn watch<T>(
    load: impl Future<Output = Result<Run>>,
    step: Duration,
    read: impl AsyncFn() -> Result<T>,
) -> Result<(Run, Vec<(Duration, T)>)> {
    let (mut readings, mut ticks) = (Vec::new(), tokio::time::interval(step));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let keep_reading = async {
        loop {
            ticks.tick().await;
            readings.push((Instant::now(), read().await?));
        }
    };
    let run: Run = tokio::select! {
        run = load => run,
        failed = keep_reading => failed,
    }?;
    let during = readings
        .into_iter()
        .filter_map(|(at, it)| Some((at.checked_duration_since(run.start)?, it)))
        .collect();
    Ok((run, during))
}

/// The greatest of the readings in a span of time. Not a number if there are none.
pub fn most<T>(readings: &[(Duration, T)], span: Range<Duration>, part: impl Fn(&T) -> f64) -> f64 {
    readings.iter().filter(|(at, _)| span.contains(at)).fold(f64::NAN, |most, (_, it)| most.max(part(it)))
}
