//! Metrics that are named once, and used on every request.

use metrics::{Key, Label, Level, Metadata, with_recorder};

const METADATA: Metadata<'static> = Metadata::new("onceward", Level::INFO, Some(module_path!()));

/// A metric's name and labels. It asks for the recorder on each use, so that one can be installed late.
#[derive(Debug)]
pub struct Series(Key);

impl Series {
    /// `owner` is the label that says whose series it is, and `word` one with a fixed value.
    pub fn new(
        name: &'static str,
        owner: (&'static str, &str),
        word: Option<(&'static str, &'static str)>,
    ) -> Self {
        let mut labels = vec![Label::new(owner.0, owner.1.to_owned())];
        labels.extend(word.map(|(label, word)| Label::new(label, word)));
        Self(Key::from_parts(name, labels))
    }

    /// Adds to it, as a counter.
    pub fn count(&self, more: u64) {
        with_recorder(|recorder| recorder.register_counter(&self.0, &METADATA)).increment(more);
    }

    /// Sets it, as a gauge.
    pub fn set(&self, value: f64) {
        with_recorder(|recorder| recorder.register_gauge(&self.0, &METADATA)).set(value);
    }

    /// Adds a sample to it, as a histogram.
    pub fn record(&self, value: f64) {
        with_recorder(|recorder| recorder.register_histogram(&self.0, &METADATA)).record(value);
    }
}
