//! Times, figures and states, in words for someone who has just been woken.

use std::time::{Duration, UNIX_EPOCH};

use crate::console::view::{Moment, NoteView, RecordView};

/// The most of a body that a page shows. The JSON endpoint gives all of it.
const SHOWN_BYTES: usize = 64 * 1024;
/// The end of the year 9999, past which an HTTP date has no spelling.
const LAST_SECOND: u64 = 253_402_300_799;

pub(super) fn link(scope: &str, key: &str) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("?{}", query.append_pair("scope", scope).append_pair("key", key).finish())
}

pub(super) fn span(seconds: &u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        ..7200 => format!("{} min", seconds / 60),
        ..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub(super) fn excerpt(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(SHOWN_BYTES)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}\n[and {} more bytes, which api/record gives]", rest.len()),
    }
}

pub(super) fn meaning(state: &str) -> &'static str {
    match state {
        "parked" => "The work may have happened. Nothing runs it again until a person resolves it.",
        "unknown" => {
            "The answer was a 408 or a 5xx, which proves nothing. Retries get it until it is resolved."
        }
        "pending" => "Unfinished. The caller's retry or the completer takes it up again.",
        "running" => "An attempt holds the lease, or died holding it.",
        "not-done" => "Nothing happened. A retry runs the handler afresh.",
        _ => "Done. Retries get the stored response.",
    }
}

/// What a record's `due` stands for.
pub(super) fn due(state: &str) -> &'static str {
    match state {
        "parked" => "Parked",
        "pending" => "Retry window ends",
        "running" => "Lease ends",
        _ => "Kept until",
    }
}

impl Moment {
    pub(super) fn date(&self) -> String {
        httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs((self.0 / 1000).min(LAST_SECOND)))
    }

    pub(super) fn seen_from(&self, now: &Self) -> String {
        let distance = span(&(self.0.abs_diff(now.0) / 1000));
        if self.0 > now.0 { format!("in {distance}") } else { format!("{distance} ago") }
    }
}

impl RecordView {
    /// Why it is on a list, in a few words.
    pub(super) fn why(&self) -> String {
        match (self.state, self.notes.last(), self.status, self.steps.last()) {
            ("parked", Some(NoteView::Parked { cause, .. }), ..) => cause.to_string(),
            (_, _, Some(status), _) => format!("the handler answered {status}"),
            (.., Some(step)) => format!("step {} is {}", step.name, step.state),
            _ => "no step is on record".into(),
        }
    }
}
