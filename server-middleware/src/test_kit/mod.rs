//! Tools for testing a store, or a service behind the layer.

pub mod conformance;
mod probe;

pub use probe::{Flaw, ProbeFailure, Trial, probe};
