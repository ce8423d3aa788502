//! The stores by themselves, without the engine.

mod conformance;
mod memory;
mod postgres;
mod support;
