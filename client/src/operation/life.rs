//! An entry's life. Every arrow is one compare-and-swap.
//!
//! ```text
//!  (none) ── begin ──> begun ── final ──────────> finished ── erase ──> erased
//!    │ ^                ^ │ │                      ^          (unnamed: removed, not finished)
//!    │ └─── not done ───│─┘ └─ another call ─> taken up
//!    └─ stage ─> staged ┘ ────── resume ───────────^
//! ```
//!
//! *Not done* is reported only after the swap from `begun` to nothing. A call that wants to send an entry
//! which it did not begin first swaps it to `taken up`. Only one of those two swaps can win.

use std::time::SystemTime;

use onceward_protocol::Key;
use ulid::Ulid;

use super::OperationId;
use super::book::{Races, Slot, new_entry};
use super::codec::Kept;
use crate::journal::{Entry, Phase, State};
use crate::request::{Fingerprint, Frozen};
use crate::retry::History;
use crate::{Cause, Error, Failure, JournalError, Response};

/// The right to send an entry.
pub(super) struct Turn {
    /// As this call last saw it in the journal.
    pub(super) entry: Entry,
    pub(super) request: Frozen,
    pub(super) history: History,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every call an allocation")]
pub(super) enum Start {
    Send(Turn),
    Finished(Response),
}

/// What a call asks of its slot.
pub(super) struct Wish {
    pub(super) request: Frozen,
    pub(super) key: Key,
    pub(super) own_key: bool,
}

impl Wish {
    pub(super) fn new(request: Frozen, own_key: Option<Key>) -> Self {
        let fresh = || Key::new(Ulid::generate().to_string()).expect("a ULID is printable ASCII");
        Self { request, own_key: own_key.is_some(), key: own_key.unwrap_or_else(fresh) }
    }
}

impl Slot<'_> {
    /// Begins the operation, takes it up, or finds its result.
    pub(super) async fn start(&self, wish: Wish) -> Result<Start, Error> {
        let mut races = Races::default();
        let mut found = if self.id.name().is_some() { self.get().await? } else { None };
        loop {
            if let Some(entry) = found {
                self.check_same(&entry, &wish)?;
                if let Some(start) = self.join(entry, State::Begun).await? {
                    return Ok(start);
                }
            } else {
                let entry = self.entry(State::Begun, wish.key.clone(), &wish.request);
                if self.write(None, &entry).await? {
                    let history = History::new(entry.time);
                    return Ok(Start::Send(Turn { entry, request: wish.request, history }));
                }
            }
            races.lost().await?;
            found = self.get().await?;
        }
    }

    /// As `start`, for an entry that must be there already. `None` if it is not.
    pub(super) async fn restart(&self, staged_becomes: State) -> Result<Option<Start>, Error> {
        let mut races = Races::default();
        while let Some(entry) = self.get().await? {
            if let Some(start) = self.join(entry, staged_becomes).await? {
                return Ok(Some(start));
            }
            races.lost().await?;
        }
        Ok(None)
    }

    pub(super) fn check_same(&self, entry: &Entry, wish: &Wish) -> Result<(), Error> {
        let same_key = !wish.own_key || wish.key == entry.key;
        match &self.id {
            _ if entry.state == State::Erased => Ok(()),
            _ if same_key && self.fingerprint(entry)? == wish.request.fingerprint() => Ok(()),
            OperationId::Name(name) => Err(Error::NameReused(name.clone())),
            OperationId::Key(key) => Err(Error::KeyReused(key.clone())),
        }
    }

    fn fingerprint(&self, entry: &Entry) -> Result<Fingerprint, JournalError> {
        match entry.state.phase() {
            Phase::Unfinished => Ok(self.read::<Frozen>(entry)?.fingerprint()),
            Phase::Closed => Ok(self.read::<Kept>(entry)?.fingerprint),
        }
    }

    /// Joins an entry that another call wrote. `None` if it changed meanwhile.
    async fn join(&self, old: Entry, staged_becomes: State) -> Result<Option<Start>, Error> {
        let (state, time) = match old.state {
            State::Finished => return Ok(Some(Start::Finished(self.result(&old)?))),
            State::Erased => return Err(Error::Erased(self.id.name().unwrap_or_default().to_owned())),
            State::Staged => (staged_becomes, SystemTime::now()),
            State::Begun | State::TakenUp => (State::TakenUp, old.time),
        };
        let request = self.read(&old)?;
        let sent = old.state != State::Staged;
        let history = History { first_sent: time, tried: sent, sent, in_doubt: state == State::TakenUp };
        if old.state == State::TakenUp {
            return Ok(Some(Start::Send(Turn { entry: old, request, history })));
        }
        let entry = Entry { time, ..new_entry(state, old.key.clone(), old.data.clone()) };
        Ok(self.write(Some(&old), &entry).await?.then_some(Start::Send(Turn { entry, request, history })))
    }

    /// A write that may have been committed may be sent by `resume`, so it cannot be reported as a plain error.
    async fn write(&self, old: Option<&Entry>, new: &Entry) -> Result<bool, Error> {
        self.swap(old, Some(new.clone())).await.map_err(|error| match error {
            JournalError::Unconfirmed(_) => {
                let (id, key, cause) = (self.id.clone(), new.key.clone(), Cause::Journal(error));
                Error::Unknown(Box::new(Failure { id, key, attempts: 0, last_response: None, cause }))
            }
            error => error.into(),
        })
    }

    pub(super) fn result(&self, entry: &Entry) -> Result<Response, JournalError> {
        Ok(Response { key: Some(entry.key.clone()), ..self.read::<Kept>(entry)?.response })
    }

    /// What takes an entry's place once it is done: a named one keeps its result, and any other leaves.
    pub(super) fn closed(&self, key: &Key, request: &Frozen, response: &Response) -> Option<Entry> {
        self.id.name()?;
        let kept = Kept { fingerprint: request.fingerprint(), response: response.clone() };
        Some(self.entry(State::Finished, key.clone(), &kept))
    }

    /// Records a final answer, whoever else has taken the entry up, and says whether it stands. A refusal
    /// does not, if another call may have sent the request.
    pub(super) async fn finish(&self, turn: &Turn, response: &Response) -> Result<bool, JournalError> {
        let closed = self.closed(&turn.entry.key, &turn.request, response);
        let (mut races, mut old) = (Races::default(), Some(turn.entry.clone()));
        while !self.swap(old.as_ref(), closed.clone()).await? {
            if response.refused {
                return Ok(false);
            }
            races.lost().await?;
            old = self.get().await?;
            match &old {
                Some(it) if it.key == turn.entry.key && it.state.phase() == Phase::Unfinished => {}
                // Someone freed the name while this call was succeeding. It has to mean once all the same.
                None if closed.is_some() => {}
                _ => break,
            }
        }
        Ok(true)
    }

    /// Frees the slot of a call that did nothing, unless the request can still be sent from the journal.
    pub(super) async fn release(&self, turn: &Turn) -> Result<(), Cause> {
        match self.swap(Some(&turn.entry), None).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Cause::TakenUp),
            Err(error) => Err(Cause::Journal(error)),
        }
    }
}
