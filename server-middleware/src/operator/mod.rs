//! Looking at records from outside a request, and closing those that no retry can.

mod erase;
mod inspection;
mod lookup;
mod resolve;
#[cfg(feature = "axum")]
mod status;

pub use erase::Erasure;
pub use inspection::{Inspection, Note, StepRecord, StepState};
pub use lookup::Listing;
pub use resolve::{Resolution, ResolveError};
