//! Rules for listing and counting.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::subject::{FUTURE, HOUR, OWNER, PAST, Subject, Violation, ensure, moved, same, to};
use crate::store::{Due, Guard, Query, RecordId, Selection, State, Transition};

/// Makes pending records that are due and awake. They share three moments, so that pages end among equals.
async fn abandoned(subject: &Subject, count: u32) -> Result<Vec<RecordId>, Violation> {
    let make = async |number: u32| {
        let (id, moment) = (subject.create(subject.id(number)).await?, PAST + HOUR * (number % 3));
        let transition = Transition { wake: Some(moment), ..to(State::Pending, Due::At(moment)) };
        subject.write(moved(&id, Guard::Token(OWNER), transition)).await.map(|()| id)
    };
    try_join_all((0..count).map(make)).await
}

fn selections(subject: &Subject) -> [Selection; 4] {
    [
        subject.everything(),
        Selection::State(subject.namespace, State::Pending),
        Selection::Due(subject.namespace, State::Pending),
        Selection::Awake(subject.namespace, HOUR),
    ]
}

/// At any page size a selection gives each of its records once, and none of another namespace or scope.
pub(super) async fn pages_give_every_match_once(subject: &Subject) -> Result<(), Violation> {
    let (ids, neighbour) = (abandoned(subject, 24).await?, subject.neighbour());
    abandoned(&neighbour, 5).await?;
    for selection in selections(subject) {
        for limit in [1, 5, 24, 1000] {
            subject.finds(selection.clone(), limit, ids.clone()).await?;
        }
    }
    let scope = vec![subject.id(1), subject.create(subject.id_in("1", "~~~")).await?];
    subject.finds(Selection::Prefix(subject.namespace.scope_prefix("1")), 1, scope).await?;
    neighbour.clean_up().await
}

/// A worker that finishes each page's records, the cursor's own among them, still meets all the others.
pub(super) async fn paging_survives_changes(subject: &Subject) -> Result<(), Violation> {
    for kind in 0..4 {
        let subject = subject.neighbour();
        let mut unseen = BTreeSet::from_iter(abandoned(&subject, 12).await?);
        let mut query = Query { selection: selections(&subject)[kind].clone(), after: None, limit: 5 };
        loop {
            let page = subject.store.list(query.clone()).await?;
            for id in page.ids.iter().filter(|id| unseen.remove(id)) {
                subject.write(moved(id, Guard::Token(OWNER), to(State::Finished, Due::At(PAST)))).await?;
                subject.reap_away(id).await?;
            }
            query.after = page.next;
            if query.after.is_none() {
                break;
            }
        }
        same(&format!("what paging {:?} passed over", query.selection), unseen, BTreeSet::new())?;
    }
    Ok(())
}

/// A cursor that the store did not make is refused, or at least stays inside the selection.
pub(super) async fn a_malformed_cursor_gives_no_other_records(subject: &Subject) -> Result<(), Violation> {
    let (ids, neighbour) = (abandoned(subject, 3).await?, subject.neighbour());
    abandoned(&neighbour, 3).await?;
    let cursors: [&[u8]; 6] = [b"", b"\0", b"' or 1=1 --", &[0; 40], &[0x80; 40], &[0xff; 4000]];
    for selection in selections(subject) {
        for cursor in cursors {
            let query = Query { selection: selection.clone(), after: Some(Bytes::from(cursor)), limit: 100 };
            let given = subject.store.list(query).await.map(|page| page.ids).unwrap_or_default();
            ensure(given.iter().all(|id| ids.contains(id)), "a cursor led outside its selection")?;
        }
        subject.finds(selection, 100, ids.clone()).await?;
    }
    neighbour.clean_up().await
}

/// A tally gives the time since the earliest `due`, and zero while none has come.
pub(super) async fn counts_say_how_overdue(subject: &Subject) -> Result<(), Violation> {
    let tally = async || subject.store.count(Selection::State(subject.namespace, State::Parked)).await;
    same("an empty selection's delay", tally().await?.overdue, Duration::ZERO)?;
    let id = subject.create_in(subject.id("later"), State::Parked, FUTURE).await?;
    same("the delay before anything is due", tally().await?.overdue, Duration::ZERO)?;
    let now = subject.get(&id).await?.now;
    for hours in [2, 5, 3] {
        subject.create_in(subject.id(hours), State::Parked, now - HOUR * hours).await?;
    }
    // Rounded, since shards have a clock each.
    same("the delay in hours", ((tally().await?.overdue + HOUR / 2).as_secs()) / HOUR.as_secs(), 5)
}
