//! The demo, run as a user runs it, and the proxy that it stands on.

mod proxy;

use std::collections::HashMap;

use onceward_harness::{Postgres, example, output, seed};

/// Runs the demo, and checks its table: the plain loop charges twice, and the pair meets faults and does not.
fn check(arguments: &[&str]) {
    let printed = output(example("demo").args(arguments).args(["--seed", &seed().to_string()]));
    let table: HashMap<_, _> = printed
        .lines()
        .filter_map(|line| {
            let (rest, pair) = line.rsplit_once(' ')?;
            let (name, plain) = rest.trim_end().rsplit_once(' ')?;
            Some((name.trim(), (plain.parse::<u32>().ok()?, pair.parse::<u32>().ok()?)))
        })
        .collect();
    assert_eq!(table["payments"], (300, 300), "{printed}");
    assert!(matches!(table["charges"], (301.., 300)), "{printed}");
    assert!(matches!(table["double charges"], (1.., 0)), "{printed}");
    assert!(matches!(table["attempts"], (301.., 301..)), "{printed}");
    assert!(matches!(table["replays"], (0, 1..)), "{printed}");
    assert!(matches!(table["conflicts"], (0, 1..)), "{printed}");
}

#[test]
fn the_pair_charges_once_on_memory() {
    check(&[]);
}

#[test]
fn the_pair_charges_once_on_postgres() {
    let database = Postgres::shared().database();
    check(&[&database.url()]);
    assert_eq!(database.sql("select count(*) from onceward_records"), "300");
}
