//! The values of labels.

/// What became of a request when it arrived. Each request that may change something has exactly one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reception {
    /// Its key was new, or nothing had happened under it, and its handler ran.
    Fresh,
    /// It took over an unfinished record.
    Resumed,
    Replayed,
    InProgress,
    /// Its record is parked.
    Parked,
    Reused,
    /// Its key, age, scope or body was not acceptable, or its route cannot run it.
    Refused,
    /// The store was down, slow or full.
    Unavailable,
    /// It had no key and needed none, so it ran unprotected.
    Unkeyed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StoreCall {
    Claim,
    Read,
    Update,
    List,
    Count,
    Reap,
}

impl Reception {
    pub(crate) const ALL: [Self; 9] = {
        use Reception::*;
        [Fresh, Resumed, Replayed, InProgress, Parked, Reused, Refused, Unavailable, Unkeyed]
    };

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Resumed => "resumed",
            Self::Replayed => "replayed",
            Self::InProgress => "in-progress",
            Self::Parked => "parked",
            Self::Reused => "reused",
            Self::Refused => "refused",
            Self::Unavailable => "unavailable",
            Self::Unkeyed => "unkeyed",
        }
    }
}

impl StoreCall {
    pub(super) const ALL: [Self; 6] =
        [Self::Claim, Self::Read, Self::Update, Self::List, Self::Count, Self::Reap];

    pub(super) fn as_str(self) -> &'static str {
        ["claim", "read", "update", "list", "count", "reap"][self as usize]
    }
}
