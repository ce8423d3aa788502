//! Tools for testing a store, or a service behind the layer.

pub mod conformance;
