//! The resolve forms' fields, kept as typed so that a refused form comes back filled in.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::console::decision::{Answer, Decision, StepOutput, Verdict};
use crate::console::failure::Failure;

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    version: String,
    pub(super) verdict: String,
    pub(super) reason: String,
    pub(super) status: String,
    pub(super) headers: String,
    pub(super) body: String,
    pub(super) step: String,
    pub(super) output: String,
}

impl Default for Draft {
    fn default() -> Self {
        Self {
            version: String::new(),
            verdict: String::new(),
            reason: String::new(),
            status: "200".into(),
            headers: "Content-Type: application/json".into(),
            body: String::new(),
            step: String::new(),
            output: String::new(),
        }
    }
}

impl Draft {
    pub(super) fn decision(&self) -> Result<Decision, Failure> {
        let verdict = match self.verdict.as_str() {
            "done" => Verdict::Done(Answer {
                status: self.status.trim().parse().unwrap_or_default(),
                headers: self.header_lines()?,
                // A browser sends every line end of a text area as CRLF.
                body: self.body.replace("\r\n", "\n"),
            }),
            "not-done" => Verdict::NotDone,
            "step-done" => Verdict::StepDone(StepOutput {
                step: self.step.clone(),
                output: serde_json::from_str(&self.output).map_err(|error| {
                    Failure::invalid(format!("The step's output is not JSON (text needs quotes): {error}."))
                })?,
            }),
            _ => return Err(Failure::invalid("The verdict must be done, not-done or step-done.")),
        };
        Ok(Decision { version: self.version.clone(), reason: self.reason.clone(), verdict })
    }

    fn header_lines(&self) -> Result<BTreeMap<String, String>, Failure> {
        let mut headers = BTreeMap::new();
        for line in self.headers.lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').ok_or_else(|| {
                Failure::invalid(format!("The header line {line:?} is not of the form Name: value."))
            })?;
            if headers.insert(name.trim().to_ascii_lowercase(), value.to_owned()).is_some() {
                return Err(Failure::invalid(format!(
                    "Give the header {name:?} once, with commas between values."
                )));
            }
        }
        Ok(headers)
    }
}
