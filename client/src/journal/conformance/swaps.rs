//! The rules of `get` and `swap`.

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use onceward_protocol::Key;

use super::subject::{Checked, Subject, entry, same};
use crate::journal::{Entry, State};

pub(super) async fn entries_are_read_as_written(journal: &Subject) -> Checked {
    let odd = [
        Entry { revision: i64::MIN, key: Key::new("007")?, ..entry(State::Begun) },
        Entry { revision: i64::MAX, key: Key::new(r#" "'\%"#.repeat(51))?, ..entry(State::Begun) },
        Entry { revision: 0, data: (0..=255).cycle().take(1 << 20).collect(), ..entry(State::Finished) },
    ];
    let mut old = None;
    journal.holds("replaced", None).await?;
    for (index, new) in State::ALL.map(entry).into_iter().chain(odd).enumerate() {
        journal.insert(&index.to_string(), &new).await?;
        journal.holds(&index.to_string(), Some(&new)).await?;
        journal.swap("replaced", old.as_ref(), Some(&new)).await?;
        journal.holds("replaced", Some(&new)).await?;
        old = Some(new);
    }
    journal.writer.scrub().await?;
    journal.holds("replaced", old.as_ref()).await
}

pub(super) async fn owners_and_ids_are_exact_bytes(journal: &Subject) -> Checked {
    let mut written = Vec::new();
    for owner in ["", "a", "A", "a "].map(|suffix| journal.neighbour(suffix)) {
        for id in ["a", "A", "aa", "a ", "é", "e\u{301}", "1", "01", "%", "'\"\\", &"💳".repeat(65)] {
            written.push((owner.clone(), id.to_owned(), entry(State::Begun)));
        }
    }
    try_join_all(written.iter().map(|(owner, id, entry)| owner.insert(id, entry))).await?;
    try_join_all(written.iter().map(|(owner, id, entry)| owner.holds(id, Some(entry)))).await.map(drop)
}

pub(super) async fn only_the_expected_revision_is_swapped(journal: &Subject) -> Checked {
    let [first, second, late] = [State::Begun, State::TakenUp, State::Finished].map(entry);
    let (first, second, late) = (Some(&first), Some(&second), Some(&late));
    for (what, old, new, applies, left) in [
        ("a replacement of nothing", first, late, false, None),
        ("a removal of nothing", first, None, false, None),
        ("an insert", None, first, true, first),
        ("a second insert", None, late, false, first),
        ("a replacement", first, second, true, second),
        ("a stale replacement", first, late, false, second),
        ("a stale removal", first, None, false, second),
        ("a removal", second, None, true, None),
        ("an insert after a removal", None, late, true, late),
    ] {
        same(journal.swap("id", old, new).await?, applies, what)?;
        journal.holds("id", left).await?;
    }
    Ok(())
}

pub(super) async fn one_of_racing_swaps_wins(journal: &Subject) -> Checked {
    let mut old: Option<Entry> = None;
    for round in 0..24 {
        let racers = (0..8).map(|racer| {
            let journal = if racer % 2 == 0 { journal.clone() } else { journal.flipped() };
            let removes = old.is_some() && (round % 4 == 3 || racer == round % 8);
            let (old, new) = (old.clone(), (!removes).then(|| entry(State::Begun)));
            tokio::spawn(async move {
                journal.swap("id", old.as_ref(), new.as_ref()).await.map(|won| won.then_some(new))
            })
        });
        let results = try_join_all(racers).await?.into_iter().filter_map(Result::transpose);
        let mut winners = results.collect::<Result<Vec<_>, _>>()?;
        same(winners.len(), 1, "the number of winners")?;
        old = winners.remove(0);
        journal.holds("id", old.as_ref()).await?;
    }
    Ok(())
}

pub(super) async fn concurrent_swaps_get_their_own_answers(journal: &Subject) -> Checked {
    let lives = (0..600).map(async |index| {
        let (id, old, new) = (index.to_string(), entry(State::Begun), entry(State::Finished));
        journal.insert(&id, &old).await?;
        let (stale, then) = (entry(State::Begun), (index % 2 == 0).then_some(&new));
        let applies = index % 3 != 0;
        let expected = if applies { &old } else { &stale };
        same(journal.swap(&id, Some(expected), then).await?, applies, &format!("the swap of {id:?}"))?;
        journal.holds(&id, if applies { then } else { Some(&old) }).await
    });
    try_join_all(lives).await.map(drop)
}

pub(super) async fn a_dropped_swap_is_whole_or_absent(journal: &Subject) -> Checked {
    for polls in 1..20 {
        let (id, dropped, next) = (polls.to_string(), entry(State::Begun), entry(State::TakenUp));
        let mut swap = Box::pin(journal.swap(&id, None, Some(&dropped)));
        for _ in 0..polls {
            if swap.as_mut().now_or_never().is_some() {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(swap);
        let won = journal.swap(&id, None, Some(&next)).await?;
        journal.holds(&id, Some(if won { &next } else { &dropped })).await?;
    }
    Ok(())
}
