//! From what the caller writes to the one request that every attempt sends.

mod builder;
mod fingerprint;
mod frozen;

pub use builder::RequestBuilder;
pub(crate) use fingerprint::Fingerprint;
pub(crate) use frozen::{Draft, Frozen, Prepared, Volatile};
