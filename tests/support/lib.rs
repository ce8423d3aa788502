//! What the tests share.

pub mod answer;
pub mod backend;
pub mod flaky;
#[cfg(doctest)]
mod pages;
pub mod shop;
pub mod watched;
