use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use http::{Response, StatusCode};

use crate::ParkCause;
use crate::format::history::{self, Event};
use crate::format::reply::{self, Stored};
use crate::format::{Head, request};
use crate::store::{Record, RecordId, State, StoreError, Timestamp};

/// One record as it stood when it was read. Times are on the store's clock.
#[derive(Clone)]
#[non_exhaustive]
pub struct Inspection {
    /// Its scope.
    pub scope: String,
    /// Its key.
    pub key: String,
    /// Where it stands. [`State::outcome`] says what that proves.
    pub state: State,
    /// Whether a retry may run its handler again.
    pub resumable: bool,
    /// Its method and path, until it has finished.
    pub request: Option<String>,
    /// When its first attempt began.
    pub started: SystemTime,
    /// When its lease, retry window or retention ends, if ever. For a parked record, when it was parked.
    pub due: Option<SystemTime>,
    /// When it was read.
    pub read_at: SystemTime,
    /// Its steps, in the order in which they began.
    pub steps: Vec<StepRecord>,
    /// When it was parked and resolved, oldest first.
    pub notes: Vec<Note>,
    /// Its response's status.
    pub status: Option<StatusCode>,
    /// Its response, unless that was secret, too large or erased.
    pub response: Option<Response<Bytes>>,
    /// Whether its data was erased.
    pub erased: bool,
    pub(crate) id: RecordId,
    pub(crate) record: Record,
    pub(crate) head: Head,
}

/// What is on record about one step.
#[derive(Clone)]
#[non_exhaustive]
pub struct StepRecord {
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub state: StepState,
    /// The key that its provider was given. An atomic step has none.
    pub derived_key: Option<String>,
    /// Its output, as JSON.
    pub output: Option<String>,
    /// Whether a resolution gave that output, and another may still replace it.
    pub correctable: bool,
    /// When its latest call began, or its output was recorded.
    pub at: Option<SystemTime>,
}

/// Where a step stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepState {
    /// Its output is recorded.
    Done,
    /// Every call that it made provably did nothing.
    NotDone,
    /// A call was begun and has no result.
    Unknown,
}

/// A turn in a record's life that a person caused or has to know of.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note {
    /// It was parked.
    Parked {
        /// When.
        at: SystemTime,
        /// Why.
        cause: ParkCause,
        /// More about the cause; may be empty.
        detail: String,
    },
    /// It was resolved.
    Resolved {
        /// When.
        at: SystemTime,
        /// As what: `done`, `not-done` or `step-done`.
        verdict: String,
        /// By whom.
        by: String,
        /// On what evidence.
        reason: String,
    },
}

impl Inspection {
    pub(crate) fn new(id: RecordId, record: Record) -> Result<Self, StoreError> {
        let ((head, scope), events) = (Head::decode(&record.head)?, history::decode(&record.history)?);
        let mut steps: Vec<_> = history::steps(&events).into_iter().collect();
        steps.sort_unstable_by_key(|(_, step)| step.position);
        let steps = steps.into_iter().map(|(name, step)| StepRecord {
            name,
            state: match (&step.output, step.doubt()) {
                (Some(_), _) => StepState::Done,
                (None, Some(_)) => StepState::Unknown,
                (None, None) => StepState::NotDone,
            },
            derived_key: step.key,
            correctable: step.is_correctable,
            output: step.output.map(|output| output.get().to_owned()),
            at: step.at.map(Into::into),
        });
        let notes = events.into_iter().filter_map(|event| match event {
            Event::Parked { cause, detail, at } => Some(Note::Parked { at: at.into(), cause, detail }),
            Event::Resolved { verdict, by, reason, at } => {
                Some(Note::Resolved { at: at.into(), verdict, by, reason })
            }
            _ => None,
        });
        let (status, response) =
            match (!record.response.is_empty()).then(|| reply::decode(&record.response)).transpose()? {
                Some(Stored::Whole(reply)) => (Some(reply.response.status()), Some(reply.response)),
                Some(Stored::StatusOnly(status)) => (Some(status), None),
                None => (None, None),
            };
        Ok(Self {
            scope: scope.to_owned(),
            key: id.key().to_owned(),
            state: record.state,
            resumable: head.terms.recovers(),
            request: request::label(&record.request).map(str::to_owned),
            started: record.started.into(),
            due: (record.due != Timestamp::NEVER).then(|| record.due.into()),
            read_at: record.now.into(),
            steps: steps.collect(),
            notes: notes.collect(),
            status,
            response,
            erased: head.erased,
            id,
            record,
            head,
        })
    }

    /// Text that differs whenever the record has changed, as an `ETag` does.
    pub fn version(&self) -> String {
        format!("{:x}-{:x}", self.record.started.0, self.record.revision)
    }
}

/// Leaves out the response and the outputs, which may hold a user's data.
impl fmt::Debug for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Inspection");
        out.field("scope", &self.scope).field("key", &self.key).field("state", &self.state);
        out.field("steps", &self.steps).field("notes", &self.notes).finish_non_exhaustive()
    }
}

impl StepRecord {
    /// Whether a resolution may give it an output.
    pub(crate) fn takes_output(&self) -> bool {
        self.state == StepState::Unknown || self.correctable
    }
}

impl fmt::Debug for StepRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepRecord")
            .field("name", &self.name)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
