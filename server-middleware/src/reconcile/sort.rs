//! Sorts lines that need not fit in memory, through temporary files that have no name.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

/// How many runs are merged into one. It bounds the open files.
const FAN_IN: usize = 32;

type Line = Vec<u8>;
type Run = Box<dyn Iterator<Item = io::Result<Line>> + Send>;

pub(super) struct Sorter {
    budget: usize,
    lines: Vec<Line>,
    held: usize,
    /// Each run of a level is a merge of `FAN_IN` from the level before.
    levels: Vec<Vec<Run>>,
}

impl Sorter {
    /// Holds about `budget` bytes, and touches no disk until that is spent.
    pub(super) fn new(budget: usize) -> Self {
        Self { budget, lines: Vec::new(), held: 0, levels: Vec::new() }
    }

    /// The line holds no line feed.
    pub(super) fn push(&mut self, line: Line) -> io::Result<()> {
        self.held += line.capacity() + size_of::<Line>();
        self.lines.push(line);
        if self.held < self.budget {
            return Ok(());
        }
        let mut run = spill(self.take_held())?;
        for level in &mut self.levels {
            level.push(run);
            if level.len() < FAN_IN {
                return Ok(());
            }
            run = spill(Merge::new(std::mem::take(level))?)?;
        }
        self.levels.push(vec![run]);
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Merge> {
        let held = self.take_held();
        Merge::new(self.levels.into_iter().flatten().chain([held]).collect())
    }

    fn take_held(&mut self) -> Run {
        self.held = 0;
        self.lines.sort_unstable();
        Box::new(std::mem::take(&mut self.lines).into_iter().map(Ok))
    }
}

fn spill(lines: impl Iterator<Item = io::Result<Line>>) -> io::Result<Run> {
    let mut writer = BufWriter::new(tempfile::tempfile()?);
    for line in lines {
        writer.write_all(&line?)?;
        writer.write_all(b"\n")?;
    }
    let mut file: File = writer.into_inner()?;
    file.rewind()?;
    Ok(Box::new(BufReader::new(file).split(b'\n')))
}

/// The lines of several sorted runs, in order.
pub(super) struct Merge {
    runs: Vec<Run>,
    heads: BinaryHeap<Reverse<(Line, usize)>>,
}

impl Merge {
    fn new(runs: Vec<Run>) -> io::Result<Self> {
        let mut merge = Self { runs, heads: BinaryHeap::new() };
        (0..merge.runs.len()).try_for_each(|run| merge.advance(run))?;
        Ok(merge)
    }

    fn advance(&mut self, run: usize) -> io::Result<()> {
        self.heads.extend(self.runs[run].next().transpose()?.map(|line| Reverse((line, run))));
        Ok(())
    }
}

impl Iterator for Merge {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((line, run)) = self.heads.pop()?;
        Some(self.advance(run).map(|()| line))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(8))]

        /// The smallest budget spills every line, so that merges are merged in turn.
        #[test]
        fn any_budget_gives_the_same_order(mut lines in prop::collection::vec("[a-c]{0,6}", 1100..1300)) {
            let sorters = [1, 2000, usize::MAX].map(|budget| {
                let mut sorter = Sorter::new(budget);
                lines.iter().for_each(|line| sorter.push(line.clone().into()).unwrap());
                sorter
            });
            lines.sort();
            for sorter in sorters {
                prop_assert!(sorter.levels.iter().all(|level| level.len() < FAN_IN));
                let sorted = sorter.finish().unwrap().map(|line| String::from_utf8(line.unwrap()).unwrap());
                prop_assert_eq!(&sorted.collect::<Vec<_>>(), &lines);
            }
        }
    }
}
