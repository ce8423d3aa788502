//! A tower Layer that runs a request once, however often it is sent.

pub mod store;
mod fingerprint;
