//! Finding programs, and giving them a place to work.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::watchdog::Watchdog;

/// A command for one of the workspace's examples, built with the same profile as the running test.
pub fn example(name: &str) -> Command {
    let test = std::env::current_exe().expect("the test has a path");
    let profile = test.ancestors().nth(2).expect("the test is in target/PROFILE/deps");
    let path = profile.join("examples").join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace --example {name}`", path.display());
    Command::new(path)
}

/// The path of a program that `tests/programs` lists, by its name there. Installs nothing.
pub fn program(name: &str) -> PathBuf {
    output(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../programs")).args(["path", name])).into()
}

/// Runs a command to its end, and gives what it printed, trimmed. Panics if it fails.
pub fn output(command: &mut Command) -> String {
    try_output(command).unwrap_or_else(|error| panic!("{command:?} failed: {error}"))
}

pub(crate) fn try_output(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// A temporary folder for a server that refuses to run as root.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    owner: Option<u32>,
    _watchdog: Watchdog,
}

impl Scratch {
    /// Makes the folder. Under root it belongs to `nobody`.
    #[expect(clippy::new_without_default, reason = "it starts a process")]
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("onceward-").expect("could not make a temporary folder");
        let root = folder.path().metadata().expect("the folder exists").uid() == 0;
        let nobody = || output(Command::new("id").args(["-u", "nobody"])).parse().expect("a user id");
        let owner = root.then(nobody);
        chown(&folder, owner, None).expect("could not give the folder to nobody");
        // A server that is still stopping may add files.
        let watchdog =
            Watchdog::new(r#"for _ in 1 2 3 4 5; do sleep 1; rm -rf "$1" && break; done"#, folder.path());
        Self { folder, owner, _watchdog: watchdog }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Whether this process runs as root.
    pub(crate) fn made_by_root(&self) -> bool {
        self.owner.is_some()
    }

    /// A command that runs in the folder, as its owner.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path());
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        command
    }
}
