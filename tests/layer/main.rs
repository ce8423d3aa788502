//! The layer's contract, as `docs/contract.md` states it.
//!
//! Where the store matters, a test runs on memory and on PostgreSQL. A test of a default's length runs on memory,
//! whose clock can be paused.

mod alerts;
mod entities;
mod examples;
mod fingerprints;
mod format;
mod keys;
mod leases;
mod lifetime;
mod limits;
mod outages;
mod outcomes;
mod problems;
mod races;
mod reaper;
mod replays;
mod resolve;
mod rig;
mod routes;
mod scopes;
mod settings;
mod sockets;
mod streams;
mod tables;
mod waiting;
