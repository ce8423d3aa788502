//! Which payments there are, and whose they are.

use super::provider::{ALWAYS_BUSY, DECLINED};
use crate::evidence::Route;

/// Caller `n` has the intents `n`, `n + CALLERS`, and so on.
pub(crate) const CALLERS: u64 = 4;

/// One payment that a caller wants made, once.
pub(super) struct Intent {
    pub(super) number: u64,
    pub(super) route: Route,
    pub(super) amount: u64,
    pub(super) named: bool,
}

impl Intent {
    pub(super) fn new(seed: u64, number: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed.rotate_left(32) ^ number).fork();
        // Steps cost several times what a plain route does, and a short run needs enough of them.
        let route = match random.u8(..if number < 2000 { 10 } else { 20 }) {
            0 => Route::Resend,
            1 => Route::Ask,
            2 => Route::Park,
            _ => Route::Plain,
        };
        let amount = match random.u8(..100) {
            ..3 => DECLINED,
            // A route with steps would keep trying until it parked.
            3 if route == Route::Plain => ALWAYS_BUSY,
            _ => random.u64(100..100_000),
        };
        Self { number, route, amount, named: random.bool() }
    }

    pub(super) fn path(&self) -> String {
        format!("/{:?}/{}", self.route, self.number).to_lowercase()
    }
}
