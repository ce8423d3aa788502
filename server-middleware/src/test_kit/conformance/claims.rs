//! Rules for [`Store::claim`].

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;

use super::subject::{FUTURE, HOUR, OWNER, PAST, Subject, Violation, claim, ensure, same};
use crate::store::{Claimed, Record, State, Store, Token};

/// The record holds what the claim gave, and is due one lease after it started.
pub(super) async fn a_claim_makes_a_running_record(subject: &Subject) -> Result<(), Violation> {
    let id = subject.id("new");
    same("a read of an unclaimed id", subject.store.read(&id).await?, None)?;
    let claim = claim(&id, OWNER);
    let Claimed::Won(started) = subject.store.claim(claim.clone()).await? else {
        return Err(Violation::new("the first claim of an id did not win"));
    };
    let record = subject.get(&id).await?;
    ensure(record.now >= started, "the store's clock is behind the record's start")?;
    let expected = Record {
        state: State::Running,
        token: OWNER,
        revision: 0,
        started,
        due: started + HOUR,
        wake: None,
        head: claim.head,
        request: claim.request,
        history: Bytes::new(),
        response: Bytes::new(),
        now: record.now,
    };
    same("the new record", record, expected)
}

/// A claim of a held id gives its record untouched: in any state, with any token, and though its lease has lapsed.
pub(super) async fn a_later_claim_changes_nothing(subject: &Subject) -> Result<(), Violation> {
    for state in State::ALL {
        let due = if state.expires() { FUTURE } else { PAST };
        let id = subject.create_in(subject.id(state.as_str()), state, due).await?;
        let before = subject.get(&id).await?;
        for token in [OWNER, Token(2)] {
            let Claimed::Held(held) = subject.store.claim(claim(&id, token)).await? else {
                return Err(Violation::new(format!("a claim won an id that is {}", state.as_str())));
            };
            let held = Record { now: before.now, request: before.request.clone(), ..held };
            same("the record that a claim met", &held, &before)?;
            subject.still("the record after a claim met it", &id, &before).await?;
        }
    }
    Ok(())
}

/// Of claims that race for one id exactly one wins, and all the others see its record.
pub(super) async fn one_of_racing_claims_wins(subject: &Subject) -> Result<(), Violation> {
    for round in 0..100 {
        let id = subject.id(round);
        let racer = |store: Arc<dyn Store>, racer| {
            let claim = claim(&id, Token(racer));
            async move { store.claim(claim).await }
        };
        let results = subject.race(2 + round % 7, racer).await?;
        let winners = (0..).zip(&results).filter(|(_, claimed)| matches!(claimed, Claimed::Won(_)));
        let winners: Vec<_> = winners.map(|(racer, _)| Token(racer)).collect();
        same("the number of winners", winners.len(), 1)?;
        same("the record's token", subject.get(&id).await?.token, winners[0])?;
        for claimed in results {
            if let Claimed::Held(record) = claimed {
                same("the token that a loser saw", record.token, winners[0])?;
            }
        }
    }
    Ok(())
}

/// Ids that differ in case, spacing, punctuation, length, scope or namespace are different records.
pub(super) async fn ids_are_compared_as_exact_bytes(subject: &Subject) -> Result<(), Violation> {
    let long = ["k".repeat(255), "k".repeat(254), "k".repeat(254) + "l"];
    let short = ["a", "A", "a b", "a  b", "a%", "a_", "a*", "a'", "a\\", "{a}", "a:b", "1", "01", "1.0", "~"];
    let mut ids: Vec<_> =
        short.into_iter().chain(long.iter().map(String::as_str)).map(|key| subject.id_in("s", key)).collect();
    ids.extend(["", "S", "s "].map(|scope| subject.id_in(scope, "a")));
    let neighbour = subject.neighbour();
    neighbour.create(neighbour.id_in("s", "a")).await?;
    for id in &ids {
        subject.create(id.clone()).await?;
    }
    subject.finds(subject.everything(), 100, ids).await?;
    neighbour.clean_up().await
}

/// A claim whose future is dropped happens wholly or not at all, and leaves the store working.
pub(super) async fn a_dropped_call_is_whole_or_absent(subject: &Subject) -> Result<(), Violation> {
    for polls in 0..20 {
        let id = subject.id(polls);
        let mut dropped = subject.store.claim(claim(&id, Token(1)));
        for _ in 0..polls {
            if (&mut dropped).now_or_never().is_some() {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(dropped);
        let winner = match subject.store.claim(claim(&id, Token(2))).await? {
            Claimed::Won(_) => claim(&id, Token(2)),
            Claimed::Held(_) => claim(&id, Token(1)),
        };
        let record = subject.get(&id).await?;
        let found = (record.token, record.head, record.request);
        same("the record", found, (winner.token, winner.head, winner.request))?;
    }
    Ok(())
}
