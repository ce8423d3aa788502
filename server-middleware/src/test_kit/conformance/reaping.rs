//! Rules for deleting. They let an expired record go at any moment, since other reapers may share the store.

use std::sync::Arc;

use super::subject::{FUTURE, HOUR, OWNER, PAST, Subject, Violation, ensure, moved, same, to};
use crate::store::{Due, Guard, Selection, State, Store, Timestamp};

/// Reaping deletes the finished, unknown and not done records that are due, within its limit, and frees their ids.
pub(super) async fn only_expired_records_are_reaped(subject: &Subject) -> Result<(), Violation> {
    let (mut kept, mut expired) = (Vec::new(), Vec::new());
    for state in State::ALL {
        for due in [PAST, FUTURE, Timestamp::NEVER] {
            let id = subject.create_in(subject.id(format!("{state:?} {}", due.0)), state, due).await?;
            let ends = matches!(state, State::Finished | State::Unknown | State::NotDone) && due == PAST;
            if ends { &mut expired } else { &mut kept }.push(id);
        }
    }
    let counted = subject.store.count(Selection::Expired).await?.count;
    let left =
        subject.list(&subject.everything(), 100).await?.iter().filter(|id| expired.contains(id)).count();
    ensure(counted >= left as u64, "the count of expired records leaves some out")?;
    ensure(subject.store.reap(1).await? <= 1, "reaping went past its limit")?;
    for id in &expired {
        subject.reap_away(id).await?;
    }
    subject.finds(subject.everything(), 100, kept).await?;
    for id in expired {
        let id = subject.create(id).await?;
        same("the revision of an id that was claimed anew", subject.get(&id).await?.revision, 0)?;
    }
    Ok(())
}

/// An update that races with the reaper for an expired record is either turned down or keeps the record.
pub(super) async fn a_revived_record_is_not_reaped(subject: &Subject) -> Result<(), Violation> {
    for round in 0..30 {
        let id = subject.create_in(subject.id(round), State::NotDone, PAST).await?;
        let state = if round % 3 == 0 { State::Finished } else { State::Running };
        let revive = moved(&id, Guard::Token(OWNER), to(state, Due::In(HOUR)));
        let racer = |store: Arc<dyn Store>, racer| {
            let revive = revive.clone();
            async move {
                if racer == round % 2 {
                    store.update(revive).await
                } else {
                    store.reap(100).await.map(|_| false)
                }
            }
        };
        let revived = subject.race(2, racer).await?.contains(&true);
        subject.store.reap(100).await?;
        let found = subject.store.read(&id).await?.map(|record| record.state);
        same("the record after the race", found, revived.then_some(state))?;
    }
    Ok(())
}
