use std::time::Duration;

use bytes::Bytes;

use super::{Record, RecordId, State, Timestamp, Token};

/// One guarded write to a record. What is `None` stays as it is.
#[derive(Debug, Clone)]
pub struct Update {
    /// The record's id.
    pub id: RecordId,
    /// What the record must pass.
    pub guard: Guard,
    /// Its new state.
    pub transition: Option<Transition>,
    /// Its new head.
    pub head: Option<Bytes>,
    /// Its new request.
    pub request: Option<Bytes>,
    /// A change to its history.
    pub history: Option<HistoryChange>,
    /// Its new response.
    pub response: Option<Bytes>,
}

/// The fence in front of an [`Update`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// The record has this token.
    Token(Token),
    /// The record has this token, and is running.
    Running(Token),
    /// The record has this token and this revision: it has not changed since it was read.
    Unchanged(Token, u32),
}

/// A move to a state, which may be the present one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transition {
    /// The new state.
    pub state: State,
    /// The new token.
    pub token: Token,
    /// When the record is next due.
    pub due: Due,
    /// Since when the completer may take it. Only a pending record has this.
    pub wake: Option<Timestamp>,
    /// Whether `started` becomes now.
    pub restart: bool,
}

/// When a record is next due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    /// This long after the write.
    In(Duration),
    /// At this moment, which may be [`Timestamp::NEVER`].
    At(Timestamp),
}

/// A change to a record's history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HistoryChange {
    /// Adds these bytes at the end.
    Append(Bytes),
    /// Puts these bytes in its place.
    Replace(Bytes),
}

impl Update {
    /// An update that changes only the revision.
    pub fn new(id: RecordId, guard: Guard) -> Self {
        Self { id, guard, transition: None, head: None, request: None, history: None, response: None }
    }

    /// How many bytes it carries.
    pub fn size(&self) -> usize {
        let history = self.history.as_ref().map(HistoryChange::bytes);
        let fields = [self.head.as_ref(), self.request.as_ref(), history, self.response.as_ref()];
        fields.into_iter().flatten().map(Bytes::len).sum()
    }
}

impl HistoryChange {
    /// The bytes that it carries.
    pub fn bytes(&self) -> &Bytes {
        let (Self::Append(bytes) | Self::Replace(bytes)) = self;
        bytes
    }
}

impl Guard {
    /// The token that the record must have.
    pub fn token(self) -> Token {
        let (Self::Token(token) | Self::Running(token) | Self::Unchanged(token, _)) = self;
        token
    }

    /// Whether the record may be written.
    pub fn passes(self, record: &Record) -> bool {
        record.token == self.token()
            && match self {
                Self::Token(_) => true,
                Self::Running(_) => record.state == State::Running,
                Self::Unchanged(_, revision) => record.revision == revision,
            }
    }
}

impl Record {
    /// The guard that passes only while the record is as it is here.
    pub fn unchanged(&self) -> Guard {
        Guard::Unchanged(self.token, self.revision)
    }

    /// Makes the update, whose guard the caller has checked. This defines what every store does.
    pub fn apply(&mut self, update: Update, now: Timestamp) {
        self.revision = self.revision.wrapping_add(1);
        if let Some(Transition { state, token, due, wake, restart }) = update.transition {
            (self.state, self.token, self.wake) = (state, token, wake);
            self.due = match due {
                Due::In(delay) => now + delay,
                Due::At(moment) => moment,
            };
            if restart {
                self.started = now;
            }
        }
        match update.history {
            Some(HistoryChange::Append(more)) => self.history = [&self.history[..], &more].concat().into(),
            Some(HistoryChange::Replace(history)) => self.history = history,
            None => {}
        }
        let fields = [
            (&mut self.head, update.head),
            (&mut self.request, update.request),
            (&mut self.response, update.response),
        ];
        for (field, value) in fields {
            if let Some(value) = value {
                *field = value;
            }
        }
    }
}
