//! Reconciliation and the probe: the two checks that do not take the layer's word for it.

mod drift;
mod example;
mod money;
mod probe;
mod resolving;
mod size;

use std::ops::Range;
use std::time::{Duration, SystemTime};

use onceward_server::MemoryStore;
use onceward_server::reconcile::Charge;
use onceward_tests::shop::{PRICE, Shop, cents};

const MARGIN: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);
const CALL: Duration = Duration::from_millis(1);

/// For a paused clock, on which no call times out.
fn shop() -> Shop {
    Shop::new(MemoryStore::new(), CALL)
}

/// A period that covers every call so far, with the default margin on both sides.
fn so_far() -> Range<SystemTime> {
    // Reports go by the real clock, which has to pass the calls' deadlines.
    std::thread::sleep(10 * CALL);
    SystemTime::now() - HOUR..SystemTime::now() + MARGIN
}

/// A charge that came with none of our keys.
fn stray(id: &str, intent: &str) -> Charge {
    Charge::new(id, cents(PRICE), SystemTime::now()).with_intent(intent)
}

/// A report as providers with fewer columns give it.
fn with_columns(report: Vec<Charge>, key: bool, intent: bool) -> Vec<Charge> {
    let strip = |charge: Charge| if key { charge } else { charge.with_key("") };
    report.into_iter().map(strip).map(|charge| if intent { charge } else { charge.with_intent("") }).collect()
}
