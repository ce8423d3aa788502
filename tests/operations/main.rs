//! The console, the `operations` example, and the files in `ops/`.

mod access;
mod browser;
mod charts;
mod example;
mod finding;
mod ops;
mod resolving;
mod service;
