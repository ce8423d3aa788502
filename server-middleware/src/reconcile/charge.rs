use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Money;

/// The longest id, intent or key, in bytes. Memory is bounded only if they are.
const MAX_TEXT: usize = 1024;

/// One row of a provider's report: money that it says it moved.
///
/// Give it the [key](Self::with_key), the [intent](Self::with_intent), or both. With neither it matches no record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Charge {
    /// The provider's id for it. A row that is repeated, as in reports that overlap, counts once.
    pub id: String,
    /// How much was charged, before fees.
    pub amount: Money,
    /// When the provider took the charge, and not when it paid it out.
    pub at: SystemTime,
    /// What was being paid for.
    pub intent: Option<String>,
    /// The key that the provider was given.
    pub key: Option<String>,
}

impl Charge {
    /// A charge that the provider took at this moment.
    pub fn new(id: impl AsRef<str>, amount: Money, at: SystemTime) -> Self {
        Self { id: id.as_ref().trim().to_owned(), amount, at, intent: None, key: None }
    }

    /// Names what was being paid for: the merchant reference, or the order's number. Blank is none.
    pub fn with_intent(self, intent: impl AsRef<str>) -> Self {
        Self { intent: cell(intent.as_ref()), ..self }
    }

    /// Gives the [`Call::key`](crate::Call::key) that the provider was sent, in either case. Blank is none.
    pub fn with_key(self, key: impl AsRef<str>) -> Self {
        Self { key: cell(&key.as_ref().to_ascii_lowercase()), ..self }
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.id.is_empty() {
            return Err("it has no id, so a repeated row could not be told from a second charge");
        }
        if self.at < SystemTime::UNIX_EPOCH {
            return Err("its time is before 1970");
        }
        [Some(&self.id), self.intent.as_ref(), self.key.as_ref()].into_iter().try_for_each(check_length)
    }
}

pub(super) fn cell(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub(super) fn check_length(text: Option<&String>) -> Result<(), &'static str> {
    match text {
        Some(text) if text.len() > MAX_TEXT => Err("its id, intent or key is longer than 1,024 bytes"),
        _ => Ok(()),
    }
}
