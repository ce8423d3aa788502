use metrics::{Key, Label, Level, Metadata, with_recorder};

const METADATA: Metadata<'static> = Metadata::new("onceward", Level::INFO, Some(module_path!()));

/// A metric's name and labels. It asks for the recorder on each use, so one that is installed late misses nothing more.
pub(crate) struct Series(Key);

impl Series {
    pub(super) fn new(
        name: &'static str,
        namespace: &str,
        label: Option<(&'static str, &'static str)>,
    ) -> Self {
        let mut labels = vec![Label::new("namespace", namespace.to_owned())];
        labels.extend(label.map(|(label, word)| Label::new(label, word)));
        Self(Key::from_parts(name, labels))
    }

    pub(crate) fn count(&self, more: u64) {
        with_recorder(|recorder| recorder.register_counter(&self.0, &METADATA)).increment(more);
    }

    pub(crate) fn set(&self, value: f64) {
        with_recorder(|recorder| recorder.register_gauge(&self.0, &METADATA)).set(value);
    }

    pub(super) fn record(&self, value: f64) {
        with_recorder(|recorder| recorder.register_histogram(&self.0, &METADATA)).record(value);
    }
}
