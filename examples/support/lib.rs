//! What the examples share.

pub mod errors;
pub mod identity;
pub mod provider;
pub mod proxy;
pub mod server;
pub mod stores;
