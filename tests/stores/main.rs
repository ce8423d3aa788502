//! The stores by themselves, without the engine.

mod conformance;
mod support;
