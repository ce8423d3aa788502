//! What harm comes when. It depends only on the seed and the number of operations.

use std::time::Duration;

use super::SERVERS;
use crate::actors::CALLERS;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Harm {
    Kill(Victim),
    Pause(Victim),
    CrashDatabase,
    /// Many more faults on this server's link to the database.
    Storm(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Victim {
    Caller(usize),
    Server(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Strike {
    /// It comes once this many operations have begun.
    pub(super) at: u64,
    pub(super) harm: Harm,
    pub(super) lasts: Duration,
}

impl Harm {
    pub(super) fn has_victim_of(self, other: Self) -> bool {
        match (self, other) {
            (Self::Kill(a) | Self::Pause(a), Self::Kill(b) | Self::Pause(b)) => a == b,
            _ => self == other,
        }
    }
}

const ROUND: u64 = 12;

/// The number of operations between strikes. Even the shortest run has a whole round.
pub(super) fn spacing(operations: u64) -> u64 {
    (operations / (ROUND + 1)).min(5000)
}

pub(super) fn strikes(seed: u64, operations: u64) -> impl Iterator<Item = Strike> {
    let mut random = fastrand::Rng::with_seed(seed);
    let harms = std::iter::repeat_with(move || round(&mut random)).flatten();
    let moments = (1..).map(move |count| count * spacing(operations)).take_while(move |at| *at < operations);
    moments.zip(harms).map(|(at, (harm, lasts))| Strike { at, harm, lasts })
}

/// Every kind of harm, in a random order. Pauses fall on both sides of the lease and of each timeout.
fn round(random: &mut fastrand::Rng) -> [(Harm, Duration); ROUND as usize] {
    let mut round = std::array::from_fn(|card| {
        let (caller, server) = (random.usize(..CALLERS as usize), random.usize(..SERVERS));
        let (harm, millis) = match card {
            0 => (Harm::CrashDatabase, 0..500),
            1 | 2 => (Harm::Kill(Victim::Caller(caller)), 0..500),
            3 | 4 => (Harm::Pause(Victim::Caller(caller)), 200..3000),
            5..=7 => (Harm::Kill(Victim::Server(server)), 0..500),
            8 => (Harm::Pause(Victim::Server(server)), 200..1500),
            9 => (Harm::Pause(Victim::Server(server)), 1500..3500),
            _ => (Harm::Storm(server), 300..1500),
        };
        (harm, Duration::from_millis(random.u64(millis)))
    });
    random.shuffle(&mut round);
    round
}
