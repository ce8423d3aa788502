//! The rules and the dashboard agree with the metrics, the runbook and Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use onceward_harness::{Postgres, output, program, until};
use serde_json::{Value, json};

use crate::example::{fetch, start};

const RULES: &str = include_str!("../../ops/alerts.yml");
const RULE_TESTS: &str = include_str!("../../ops/alerts.test.yml");
const DASHBOARD: &str = include_str!("../../ops/dashboard.json");
const REFERENCE: &str = include_str!("../../docs/operations.md");
const RUNBOOK: &str = include_str!("../../docs/runbook.md");

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Each metric that the text names, with every `label="value"` that it is selected by, one value at a time.
fn series(text: &str) -> BTreeSet<(&str, String)> {
    let mut found = BTreeSet::new();
    for (start, _) in text.match_indices("onceward_").chain(text.match_indices("http_requests_")) {
        let (name, rest) = text[start..].split_at(text[start..].find(|it| !is_in_name(it)).unwrap());
        found.insert((name, String::new()));
        let selector = rest.strip_prefix('{').and_then(|rest| rest.split('}').next()).unwrap_or_default();
        for (label, values) in selector.split(',').filter_map(|matcher| matcher.split_once('=')) {
            let label = label.trim_matches([' ', '!']);
            // Prometheus adds `job` and `instance`, Grafana fills in `$`, and the example sends no PATCH.
            let values = values.trim_matches(['~', '"', '\\']).split('|');
            let values = values.filter(|value| {
                !["job", "instance"].contains(&label) && !value.starts_with('$') && *value != "PATCH"
            });
            found.extend(values.map(|value| (name, format!("{label}=\"{value}\""))));
        }
    }
    found
}

#[tokio::test]
async fn the_example_has_every_metric_that_the_rules_and_the_dashboard_name() {
    let database = Postgres::shared().database();
    let server = start(&["--store", &database.url()]).await;
    let mut wanted: Vec<_> = [RULES, DASHBOARD].into_iter().flat_map(series).collect();
    assert!(wanted.len() > 40, "{wanted:?}");
    for (name, _) in &wanted {
        let family = ["_bucket", "_count", "_sum"].iter().find_map(|suffix| name.strip_suffix(suffix));
        assert!(
            REFERENCE.contains(&format!("`{}`", family.unwrap_or(name))),
            "{name} is not in the reference"
        );
    }
    until("every metric", async || {
        let (scrape, before) = (fetch(&server, "/metrics").await, wanted.len());
        wanted.retain(|(name, label)| {
            !scrape.lines().any(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label))
        });
        if wanted.len() < before {
            println!("not yet scraped: {wanted:?}");
        }
        wanted.is_empty()
    })
    .await;
}

#[test]
fn every_alert_has_a_test_and_a_section_in_the_runbook() {
    let alerts: Vec<_> = RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let sections: Vec<_> = RUNBOOK
        .lines()
        .filter_map(|line| line.strip_prefix("### "))
        .filter(|it| it.starts_with("Onceward"))
        .collect();
    assert!(!alerts.is_empty());
    assert_eq!(alerts, sections);
    for alert in alerts {
        assert!(RULES.contains(&format!("runbook.md#{}\n", alert.to_lowercase())), "{alert} has no link");
        assert!(RULE_TESTS.contains(&format!("alertname=\"{alert}\"")), "{alert} has no test");
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_rules_pass_their_tests() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/alerts.test.yml");
    output(Command::new(program("promtool")).args(["test", "rules", tests]));
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_accepts_the_dashboards_queries() {
    let dashboard: Value = serde_json::from_str(&DASHBOARD.replace("$__rate_interval", "1m")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let rules: Vec<_> = targets.map(|target| json!({ "record": "query", "expr": target["expr"] })).collect();
    assert!(rules.len() > 10);
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &json!({ "groups": [{ "name": "dashboard", "rules": rules }] })).unwrap();
    output(Command::new(program("promtool")).args(["check", "rules"]).arg(file.path()));
}
