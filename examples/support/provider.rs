//! A payment provider: a mock of its API with a ledger of its own, and a client that says what each answer proves.
//!
//! | Request | Answer | Meaning |
//! | --- | --- | --- |
//! | `POST /charges`, with `Idempotency-Key` and an [`Order`] | 200 `{"code": "approved", "id": "ch_1"}` | done |
//! | | 200 `{"code": "declined"}` | done |
//! | | 503 `{"code": "try_again"}` | not done |
//! | `GET /charges/KEY` | 200 with that charge's answer | done |
//! | | 404 | not done |

mod client;
mod mock;

pub use client::{Charge, ProviderClient};
pub use mock::{Entry, Hold, MockProvider};
use serde::{Deserialize, Serialize};

/// What to charge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    /// The caller's name for it.
    pub reference: String,
    /// In the currency's smallest unit.
    pub amount: i64,
}
