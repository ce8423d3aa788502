//! What the examples share.

pub mod proxy;
