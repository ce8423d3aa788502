//! Tools for testing a store, or a service behind the layer.

pub mod conformance;
mod crash;
mod probe;

pub use crash::{Crash, CrashFailure, crash_at_each_step};
pub use probe::{Flaw, ProbeFailure, Trial, probe};

pub use crate::engine::Boundary;
