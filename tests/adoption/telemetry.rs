//! The whole process's metrics and log. Each test keeps to a namespace of its own.

use std::fs::File;
use std::sync::LazyLock;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tempfile::NamedTempFile;

static TELEMETRY: LazyLock<(PrometheusHandle, File)> = LazyLock::new(|| {
    let file = NamedTempFile::new().unwrap();
    let (writer, reader) = (file.reopen().unwrap(), file.into_file());
    let filter = "debug,onceward_server=trace,onceward_client=trace";
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_writer(writer).init();
    (PrometheusBuilder::new().install_recorder().unwrap(), reader)
});

pub(crate) fn install() {
    LazyLock::force(&TELEMETRY);
}

pub(crate) fn log() -> Vec<u8> {
    let mut bytes = vec![0; TELEMETRY.1.metadata().unwrap().len() as usize];
    std::os::unix::fs::FileExt::read_exact_at(&TELEMETRY.1, &mut bytes, 0).unwrap();
    bytes
}

pub(crate) fn scrape() -> String {
    TELEMETRY.0.render()
}

/// The value of the series with this name and namespace, and with `word` as its other label's value.
pub(crate) fn value(name: &str, namespace: &str, word: Option<&str>) -> Option<f64> {
    let has = |line: &str, word: &str| line.contains(&format!("=\"{word}\""));
    let is_it = |line: &&str| {
        line.starts_with(&format!("{name}{{"))
            && has(line, namespace)
            && word.is_none_or(|word| has(line, word))
    };
    Some(scrape().lines().find(is_it)?.rsplit(' ').next()?.parse().unwrap())
}
