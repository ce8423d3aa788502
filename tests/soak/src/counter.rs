//! A number that one process raises and another watches.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// What the gate is raised to when the callers are to finish what is open, and exit.
pub(crate) const FINISH: u64 = u64::MAX;

/// A file that holds the number twice, so that a reader can tell when it has met half a write.
pub(crate) struct Counter(File);

impl Counter {
    /// Callers begin only the intents below this number.
    pub(crate) fn gate(folder: &Path) -> io::Result<Self> {
        Self::open(&folder.join("gate"))
    }

    /// How many intents a caller has begun.
    pub(crate) fn progress(folder: &Path, caller: u64) -> io::Result<Self> {
        Self::open(&folder.join(format!("progress-{caller}")))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(16)?;
        Ok(Self(file))
    }

    pub(crate) fn set(&self, number: u64) {
        self.0.write_all_at([number.to_le_bytes(); 2].as_flattened(), 0).expect("could not write a counter");
    }

    pub(crate) fn get(&self) -> u64 {
        let mut copies = [[0; 8]; 2];
        loop {
            self.0.read_exact_at(copies.as_flattened_mut(), 0).expect("could not read a counter");
            if copies[0] == copies[1] {
                return u64::from_le_bytes(copies[0]);
            }
        }
    }
}
