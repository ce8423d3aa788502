//! What onceward's stores and journals share. Depend on `onceward-server` or `onceward-client` instead.

#[cfg(feature = "postgres")]
pub mod postgres;
pub mod queue;
#[cfg(feature = "sealing")]
pub mod seal;
pub mod series;
