//! What the tests share.

pub mod backend;
#[cfg(doctest)]
mod pages;
pub mod shop;
