//! The four byte fields of a record. The version in the head covers all of them.

mod cause;
mod codec;
mod fields;
mod head;
pub(crate) mod history;
pub(crate) mod reply;
pub(crate) mod request;
mod sealed;

pub use cause::ParkCause;
pub(crate) use head::{Fingerprint, Head, Terms};
pub(crate) use sealed::Seal;
