//! Rules for [`Store::update`].

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::subject::{FUTURE, HOUR, OWNER, PAST, Subject, Violation, claim, ensure, moved, same, to};
use crate::store::{
    Claim, Claimed, Due, Guard, HistoryChange, RecordId, Selection, State, Store, Timestamp, Token,
    Transition, Update,
};

fn settle(id: &RecordId, guard: Guard, bytes: &Bytes) -> Update {
    Update {
        head: Some(bytes.clone()),
        request: Some(bytes.clone()),
        history: Some(HistoryChange::Replace(bytes.clone())),
        response: Some(bytes.clone()),
        ..moved(id, guard, to(State::Finished, Due::In(HOUR)))
    }
}

async fn is_turned_down(subject: &Subject, id: &RecordId, guard: Guard) -> Result<(), Violation> {
    let before = subject.get(id).await?;
    let what = format!("{guard:?} on a {} record with {:?}", before.state.as_str(), before.unchanged());
    same(&what, subject.store.update(settle(id, guard, &"intruder".into())).await?, false)?;
    subject.still(&what, id, &before).await
}

/// No guard passes with another token, or with the one from before a takeover, or where there is no record.
pub(super) async fn the_token_fences_every_write(subject: &Subject) -> Result<(), Violation> {
    let guards =
        |token, revision| [Guard::Token(token), Guard::Running(token), Guard::Unchanged(token, revision)];
    let id = subject.id("fenced");
    for guard in guards(OWNER, 0) {
        same(
            "an update of no record",
            subject.store.update(settle(&id, guard, &Bytes::new())).await?,
            false,
        )?;
        same("an id that was only updated", subject.store.read(&id).await?, None)?;
    }
    subject.create(id.clone()).await?;
    for other in [0, OWNER.0 ^ 1, OWNER.0 ^ (1 << 63)] {
        for guard in guards(Token(other), 0) {
            is_turned_down(subject, &id, guard).await?;
        }
    }
    let takeover = Transition { token: Token(0), ..to(State::Running, Due::In(HOUR)) };
    subject.write(moved(&id, Guard::Token(OWNER), takeover)).await?;
    for guard in guards(OWNER, 1) {
        is_turned_down(subject, &id, guard).await?;
    }
    subject.write(Update::new(id, Guard::Running(Token(0)))).await
}

/// `Running` passes only while the record runs, and `Unchanged` only until the next update.
pub(super) async fn guards_check_state_and_revision(subject: &Subject) -> Result<(), Violation> {
    for state in State::ALL {
        let id = subject.create_in(subject.id(state.as_str()), state, FUTURE).await?;
        if state != State::Running {
            is_turned_down(subject, &id, Guard::Running(OWNER)).await?;
        }
        let read = subject.get(&id).await?;
        subject.write(Update::new(id.clone(), read.unchanged())).await?;
        is_turned_down(subject, &id, read.unchanged()).await?;
        is_turned_down(subject, &id, Guard::Unchanged(OWNER, u32::MAX)).await?;
    }
    Ok(())
}

/// Of updates that race with one `Unchanged` guard, exactly one is made.
pub(super) async fn one_of_racing_takeovers_wins(subject: &Subject) -> Result<(), Violation> {
    let id = subject.create(subject.id("contested")).await?;
    for round in 0..50 {
        let guard = subject.get(&id).await?.unchanged();
        let racer = |store: Arc<dyn Store>, racer| {
            let takeover = Transition { token: Token(racer), ..to(State::Running, Due::In(HOUR)) };
            let update = moved(&id, guard, takeover);
            async move { store.update(update).await }
        };
        let made = subject.race(2 + round % 4, racer).await?;
        let winners: Vec<_> =
            (0..).zip(made).filter_map(|(racer, made)| made.then_some(Token(racer))).collect();
        same("the racers that were told they won", winners, vec![subject.get(&id).await?.token])?;
    }
    Ok(())
}

/// Updates that race and all pass their guard are all made, once each.
pub(super) async fn racing_appends_are_all_kept(subject: &Subject) -> Result<(), Violation> {
    for round in 0..5 {
        let id = subject.create(subject.id(round)).await?;
        let racer = |store: Arc<dyn Store>, racer| {
            let history = Some(HistoryChange::Append(vec![racer as u8].into()));
            let update = Update { history, ..Update::new(id.clone(), Guard::Running(OWNER)) };
            async move { store.update(update).await }
        };
        same("the answers", subject.race(8, racer).await?, vec![true; 8])?;
        let record = subject.get(&id).await?;
        let mut history = record.history.to_vec();
        history.sort_unstable();
        same("the sorted history and the revision", (history, record.revision), ((0..8).collect(), 8))?;
    }
    Ok(())
}

/// The four byte fields take every byte value, nothing at all, and a response of over 8 MiB.
pub(super) async fn fields_keep_any_bytes(subject: &Subject) -> Result<(), Violation> {
    let every_byte = Bytes::from_iter(0..=255);
    for bytes in [Bytes::new(), every_byte.clone(), every_byte.repeat(300).into()] {
        let id = subject.id(bytes.len());
        subject
            .store
            .claim(Claim { head: bytes.clone(), request: bytes.clone(), ..claim(&id, OWNER) })
            .await?;
        let record = subject.get(&id).await?;
        same("the claimed head and request", [&record.head, &record.request], [&bytes; 2])?;
        for bytes in [&"other".into(), &bytes] {
            subject.write(settle(&id, Guard::Token(OWNER), bytes)).await?;
            let record = subject.get(&id).await?;
            same(
                "the fields",
                [&record.head, &record.request, &record.history, &record.response],
                [bytes; 4],
            )?;
        }
    }
    let (id, large) = (subject.create(subject.id("large")).await?, Bytes::from(every_byte.repeat(33_000)));
    subject
        .write(Update { response: Some(large.clone()), ..Update::new(id.clone(), Guard::Token(OWNER)) })
        .await?;
    let held = subject.store.claim(claim(&id, Token(2))).await?;
    ensure(
        matches!(held, Claimed::Held(record) if record.response == large),
        "a large response came back changed",
    )
}

/// Moments keep their microseconds, and a delay too long to count is as good as for ever.
pub(super) async fn times_keep_their_whole_range(subject: &Subject) -> Result<(), Violation> {
    let id = subject.id("timed");
    subject.store.claim(Claim { lease: Duration::MAX, ..claim(&id, OWNER) }).await?;
    ensure(subject.get(&id).await?.due > FUTURE, "the longest lease ends soon")?;
    for moment in [Timestamp::EPOCH, PAST, FUTURE, Timestamp::NEVER] {
        let transition = Transition { wake: Some(moment), ..to(State::Pending, Due::At(moment)) };
        subject.write(moved(&id, Guard::Token(OWNER), transition)).await?;
        let record = subject.get(&id).await?;
        same("the due and the wake", (record.due, record.wake), (moment, Some(moment)))?;
    }
    subject.finds(Selection::Awake(subject.namespace, Duration::MAX), 10, Vec::new()).await?;
    for due in [Due::In(Duration::MAX), Due::At(Timestamp(i64::MAX - 1))] {
        subject.write(moved(&id, Guard::Token(OWNER), to(State::Finished, due))).await?;
        ensure(subject.get(&id).await?.due > FUTURE, "the longest retention ends soon")?;
    }
    Ok(())
}
