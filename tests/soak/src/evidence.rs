//! What the actors write down: files of JSON lines, only ever appended to. No type here is the library's.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::marker::PhantomData;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How a server pays, and so how it recovers a lost call to the provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Route {
    /// No steps.
    Plain,
    /// Three phases, and the provider deduplicates.
    Resend,
    /// Three phases, and the provider can be asked.
    Ask,
    /// Three phases, and the provider offers nothing.
    Park,
}

/// A line of a caller's history, about the intent with this number.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct History(pub(crate) u64, pub(crate) Event);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Event {
    /// Written before the SDK is called.
    Begun {
        route: Route,
        amount: u64,
        named: bool,
    },
    /// Written before an attempt's first byte.
    Sent {
        key: String,
        is_retry: bool,
    },
    /// The SDK is about to drop an entry from the journal, and then to return.
    Closing,
    /// A later life of the caller found the intent open.
    Interrupted,
    Final {
        key: String,
        status: u16,
        body: String,
    },
    NotDone,
    /// The server said that the outcome is unknown for good, and the caller leaves it to a person.
    Parked,
    /// The SDK gave up for now, and keeps the entry.
    Unknown,
    /// An error that no fault explains.
    Error(String),
}

/// A line of the provider's ledger, about the intent with this number.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ledger(pub(crate) u64, pub(crate) Entry);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry {
    Charged {
        charge: u64,
        amount: u64,
    },
    Declined,
    /// It answered 429, and did nothing.
    Busy,
    /// It got a call again, too late, or as a question, and did nothing.
    Recovery,
}

/// A line of a server's ledger of requests, written before the layer sees the request.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) intent: u64,
    /// Random, and new with each attempt, so only the network can repeat it.
    pub(crate) attempt: u64,
}

/// A line of a server's alert file.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Alert {
    pub(crate) kind: String,
    pub(crate) key: Option<String>,
    pub(crate) detail: String,
}

/// A kind of evidence. Each actor has a file of its own.
pub(crate) trait Line: Serialize + DeserializeOwned {
    const FILES: &str;
}

impl Line for History {
    const FILES: &str = "history";
}

impl Line for Ledger {
    const FILES: &str = "ledger";
}

impl Line for Arrival {
    const FILES: &str = "requests";
}

impl Line for Alert {
    const FILES: &str = "alerts";
}

/// Unbuffered, so a line that has been written outlives `kill -9`.
pub(crate) struct Log<L>(File, PhantomData<fn(L)>);

impl<L: Line> Log<L> {
    pub(crate) fn open(folder: &Path, actor: u64) -> io::Result<Self> {
        let mut file = File::options().append(true).create(true).open(folder.join(name::<L>(actor)))?;
        // Ends the line that a kill may have cut short.
        file.write_all(b"\n")?;
        Ok(Self(file, PhantomData))
    }

    pub(crate) fn write(&self, line: L) {
        let mut bytes = serde_json::to_vec(&line).expect("evidence is plain data");
        bytes.push(b'\n');
        (&self.0).write_all(&bytes).expect("could not write evidence");
    }
}

fn name<L: Line>(actor: u64) -> String {
    format!("{}-{actor}.jsonl", L::FILES)
}

/// Reads one actor's file. A line that was cut short is passed over: its writer died before acting on it.
pub(crate) fn read<L: Line>(folder: &Path, actor: u64, mut visit: impl FnMut(L)) -> io::Result<()> {
    for line in BufReader::new(File::open(folder.join(name::<L>(actor)))?).lines() {
        match serde_json::from_str(&line?) {
            Ok(line) => visit(line),
            Err(error) if error.is_eof() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Reads every actor's file. Actors of a kind are numbered from 0.
pub(crate) fn read_all<L: Line>(folder: &Path, mut visit: impl FnMut(L)) -> io::Result<()> {
    (0..)
        .take_while(|actor| folder.join(name::<L>(*actor)).exists())
        .try_for_each(|actor| read(folder, actor, &mut visit))
}
