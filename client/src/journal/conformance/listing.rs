//! The rules of `list`, `count_unfinished` and `prune`.

use futures_util::future::try_join_all;

use super::subject::{Checked, Subject, at, entry, same};
use crate::BoxError;
use crate::journal::{Entry, Phase, State};

/// Writes an entry of every state at each of four times, and the same for another owner.
async fn fill(journal: &Subject) -> Result<Vec<(String, Entry)>, BoxError> {
    let mut entries = Vec::new();
    for (millis, prefix) in (0..).zip(["a", "Z", "é", "_"]) {
        let dated = |state| (format!("{prefix}{state:?}"), Entry { time: at(millis), ..entry(state) });
        entries.extend(State::ALL.map(dated));
    }
    for owner in [journal, &journal.neighbour("+")] {
        try_join_all(entries.iter().map(|(id, entry)| owner.insert(id, entry))).await?;
    }
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

pub(super) async fn pages_follow_the_order_of_bytes(journal: &Subject) -> Checked {
    let entries = fill(journal).await?;
    for phase in [Phase::Unfinished, Phase::Closed] {
        for after in entries.iter().map(|(id, _)| id.as_str()).chain(["", "b"]) {
            let above = entries.iter().filter(|(id, entry)| entry.state.phase() == phase && **id > *after);
            let expected = above.take(5).map(|(id, _)| id.clone()).collect();
            let page = journal.reader.list(&journal.owner, phase, after, 5).await?;
            same(page, expected, &format!("the {phase:?} page after {after:?}"))?;
        }
    }
    Ok(())
}

pub(super) async fn only_old_unfinished_entries_are_counted(journal: &Subject) -> Checked {
    fill(journal).await?;
    for millis in 0..=4 {
        same(journal.reader.count_unfinished(&journal.owner, at(millis)).await?, 3 * millis, "the count")?;
    }
    Ok(())
}

pub(super) async fn only_old_closed_entries_are_pruned(journal: &Subject) -> Checked {
    let entries = fill(journal).await?;
    for expected in [3, 1, 0] {
        same(journal.writer.prune(&journal.owner, at(2), 3).await?, expected, "the number pruned")?;
    }
    for (id, entry) in &entries {
        let stays = entry.state.phase() == Phase::Unfinished || entry.time >= at(2);
        journal.holds(id, stays.then_some(entry)).await?;
        journal.neighbour("+").holds(id, Some(entry)).await?;
    }
    Ok(())
}
