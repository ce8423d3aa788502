//! What onceward's client and server agree on. Both re-export what their users need from here.

pub mod header;
mod key;
mod outcome;
mod problem;

pub use key::{InvalidKey, Key};
pub use outcome::{CallOutcome, Outcome};
pub use problem::ProblemCode;
