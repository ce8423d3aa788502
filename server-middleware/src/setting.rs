use std::time::Duration;

/// Retentions and limits past this are mistakes, and would overflow a store's clock.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// A setting that cannot work.
#[derive(Debug, Clone, thiserror::Error)]
#[error("invalid setting `{setting}`: {reason}")]
pub struct InvalidSetting {
    setting: &'static str,
    reason: String,
}

impl InvalidSetting {
    /// The name of the method that took the setting.
    pub fn setting(&self) -> &'static str {
        self.setting
    }

    pub(crate) fn new(setting: &'static str, reason: impl ToString) -> Self {
        Self { setting, reason: reason.to_string() }
    }

    pub(crate) fn unless(holds: bool, setting: &'static str, reason: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(setting, reason)) }
    }

    pub(crate) fn check_duration(setting: &'static str, duration: Duration) -> Result<(), Self> {
        let holds = (Duration::from_millis(1)..=LONGEST).contains(&duration);
        Self::unless(holds, setting, "must be between a millisecond and 100 years")
    }
}
