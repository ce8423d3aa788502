//! Short runs of the soak: one whole, and one without each safeguard. They have no time limit but the soak's own.

use std::process::Command;

/// The table that a run printed.
struct Table {
    passed: bool,
    text: String,
}

impl Table {
    fn of(seed: u64, arguments: &[&str]) -> Self {
        let mut soak = Command::new(env!("CARGO_BIN_EXE_onceward-soak"));
        let output = soak.args(["--seed", &seed.to_string()]).args(arguments).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        println!("{text}{}", String::from_utf8_lossy(&output.stderr));
        Self { passed: output.status.success(), text }
    }

    fn count(&self, label: &str) -> u64 {
        let count = self.text.lines().find_map(|line| line.trim().strip_prefix(label)?.trim().parse().ok());
        count.unwrap_or_else(|| panic!("the table has no row {label:?}"))
    }
}

#[test]
#[ignore = "takes half a minute"]
fn a_short_run_has_no_violation() {
    let table = Table::of(1, &["--operations", "1200", "--concurrency", "2"]);
    assert!(table.passed);
    for row in [
        "caller kills",
        "caller pauses",
        "server kills",
        "server pauses",
        "database crashes",
        "on the link to the servers",
        "on the links to the database",
        "on the link to the provider",
        "charged",
        "answered final more than once",
        "answered not done",
        "parked",
    ] {
        assert!(table.count(row) > 0, "the run had none of: {row}");
    }
    assert!(table.count("announced only by a reminder") < table.count("parked"));
}

/// Whether a fault lands in the gap that a safeguard closes is a matter of timing, so a run may miss it.
fn is_caught_without(safeguard: &str, violations: &[&str]) {
    let is_caught = |seed| {
        let table = Table::of(seed, &["--operations", "800", "--concurrency", "4", "--without", safeguard]);
        violations.iter().any(|violation| table.count(violation) > 0) && !table.passed
    };
    assert!((1..=8).any(is_caught), "eight runs without the {safeguard} had none of {violations:?}");
}

#[test]
#[ignore = "takes half a minute"]
fn without_the_fence_work_is_repeated_or_undone() {
    is_caught_without(
        "fence",
        &["charged twice", "an atomic step committed twice", "a final answer changed"],
    );
}

#[test]
#[ignore = "takes half a minute"]
fn without_the_early_journal_write_an_intent_is_charged_twice() {
    is_caught_without("early-journal-write", &["charged twice"]);
}

#[test]
#[ignore = "takes half a minute"]
fn without_the_derived_key_an_intent_is_charged_twice() {
    is_caught_without("derived-key", &["charged twice"]);
}
