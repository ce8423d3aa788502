//! A tower Layer that runs a request once, however often it is sent.

mod fingerprint;
pub mod store;
#[cfg(feature = "test-kit")]
pub mod test_kit;
