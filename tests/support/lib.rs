//! What the tests share.

#[cfg(doctest)]
mod pages;
pub mod shop;
