//! A record as an operator may see it. This is the one place that decides whether bodies are shown.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::Serialize;

use super::Operator;
use crate::{Inspection, Note, ParkCause, State, StepRecord, StepState};

/// Milliseconds since 1970.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Moment(pub(super) u64);

#[derive(Serialize)]
pub(super) struct RecordView {
    pub(super) scope: String,
    pub(super) key: String,
    pub(super) version: String,
    pub(super) state: &'static str,
    pub(super) outcome: &'static str,
    pub(super) resolvable: bool,
    pub(super) resumable: bool,
    pub(super) erased: bool,
    pub(super) request: Option<String>,
    pub(super) started: Moment,
    pub(super) due: Option<Moment>,
    pub(super) read_at: Moment,
    pub(super) steps: Vec<StepView>,
    pub(super) notes: Vec<NoteView>,
    pub(super) status: Option<u16>,
    pub(super) response: Option<ResponseView>,
    pub(super) bodies_hidden: bool,
}

#[derive(Serialize)]
pub(super) struct StepView {
    pub(super) name: String,
    pub(super) state: &'static str,
    pub(super) derived_key: Option<String>,
    pub(super) output: Option<String>,
    /// Whether the verdict `step-done` may name it.
    pub(super) takes_output: bool,
    pub(super) at: Option<Moment>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(super) enum NoteView {
    Parked { at: Moment, cause: ParkCause, detail: String },
    Resolved { at: Moment, verdict: String, by: String, reason: String },
}

#[derive(Serialize)]
pub(super) struct ResponseView {
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: String,
    /// Whether the body is not UTF-8, and so is given in base64.
    pub(super) base64: bool,
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}

impl RecordView {
    pub(super) fn new(record: Inspection, who: &Operator) -> Self {
        Self {
            version: record.version(),
            scope: record.scope,
            key: record.key,
            state: record.state.as_str(),
            outcome: record.state.outcome().as_str(),
            resolvable: matches!(record.state, State::Parked | State::Unknown),
            resumable: record.resumable,
            erased: record.erased,
            request: record.request,
            started: record.started.into(),
            due: record.due.map(Into::into),
            read_at: record.read_at.into(),
            steps: record.steps.into_iter().map(|step| StepView::new(step, who)).collect(),
            notes: record.notes.into_iter().map(Into::into).collect(),
            status: record.status.map(|status| status.as_u16()),
            response: record.response.filter(|_| who.reads_bodies).map(Into::into),
            bodies_hidden: !who.reads_bodies,
        }
    }
}

impl StepView {
    fn new(step: StepRecord, who: &Operator) -> Self {
        Self {
            takes_output: step.takes_output(),
            name: step.name,
            state: match step.state {
                StepState::Done => "done",
                StepState::NotDone => "not-done",
                StepState::Unknown => "unknown",
            },
            derived_key: step.derived_key,
            output: step.output.filter(|_| who.reads_bodies),
            at: step.at.map(Into::into),
        }
    }
}

impl From<Note> for NoteView {
    fn from(note: Note) -> Self {
        match note {
            Note::Parked { at, cause, detail } => Self::Parked { at: at.into(), cause, detail },
            Note::Resolved { at, verdict, by, reason } => {
                Self::Resolved { at: at.into(), verdict, by, reason }
            }
        }
    }
}

impl From<http::Response<Bytes>> for ResponseView {
    fn from(response: http::Response<Bytes>) -> Self {
        let headers = response.headers().iter();
        let headers =
            headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_ref()).into()));
        let text = str::from_utf8(response.body());
        Self {
            headers: headers.collect(),
            body: text.map_or_else(|_| STANDARD.encode(response.body()), str::to_owned),
            base64: text.is_err(),
        }
    }
}
