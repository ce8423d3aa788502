//! Steps, the completer, the status route and the crash test. `rides` has the tests on real processes.

mod atomic;
mod completer;
mod crash_test;
mod deploys;
mod derived_keys;
mod foreign;
mod handlers;
mod isolation;
mod outages;
mod rides;
mod status;
mod support;
mod two_hops;
