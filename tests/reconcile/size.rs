use std::process::Command;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use onceward_harness::{Postgres, output};
use onceward_server::PostgresStore;
use onceward_server::reconcile::{Charge, Drift};
use onceward_tests::shop::{Fate, PRICE, RETENTION, Shop, cents, run};
use sqlx::PgPool;

use crate::{shop, stray};

const ROWS: u64 = 1_000_000;
const RECORDS: u64 = 10_000;
/// Set for a process that runs one test alone, so that its peak memory is that test's.
const ALONE: &str = "ONCEWARD_TEST_ALONE";

fn peak_mebibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "sorts a million rows"]
async fn a_million_rows_in_any_order_take_bounded_memory() {
    if std::env::var_os(ALONE).is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let log = output(alone.env(ALONE, "1").args(["--ignored", "--nocapture", "a_million_rows"]));
        return assert!(log.contains("1 passed"), "{log}");
    }
    let pool = PgPool::connect(&Postgres::shared().database().url()).await.unwrap();
    let shop = Shop::new(PostgresStore::new(pool).await.unwrap(), Duration::from_secs(600));
    let order = async |number| {
        while shop.order("/resend", &format!("order-{number}"), Fate::Approved).await.status() != 200 {}
    };
    stream::iter(0..RECORDS).for_each_concurrent(64, order).await;

    let (ours, long_ago) = (shop.report(), SystemTime::now() - 2 * RETENTION);
    // The step is prime to the count, so this visits every number once, scattered.
    let rows = (0..ROWS).map(|row| row * 618_033 % ROWS).map(|number| {
        let intent = match number {
            ..RECORDS => return ours[number as usize].clone(),
            RECORDS..10_100 => format!("order-{}", number % 100 * 7),
            // One intent with a tenth of the rows, as a filler in the provider's column would make.
            900_000.. => "n/a".to_owned(),
            _ => format!("reaped-{number}"),
        };
        Charge::new(format!("old_{number}"), cents(PRICE), long_ago)
            .with_intent(intent)
            .with_key(format!("{number:036}"))
    });
    let (before, start) = (peak_mebibytes(), std::time::Instant::now());
    let (summary, _) = run(&shop.reconciliation(), rows).await;
    let grown = peak_mebibytes() - before;
    println!("{ROWS} rows took {:?}, and the peak grew by {grown} MiB", start.elapsed());

    assert_eq!(Drift::ALL.map(|kind| summary.drift(kind)), [101, 0, 0, 0], "{summary:?}");
    assert_eq!((summary.rows, summary.agreed, summary.unproven), (ROWS, RECORDS - 100, 900_000 - 10_100));
    // The rows' text alone is over 150 MiB.
    assert!(grown < 64, "the peak grew by {grown} MiB");
}

#[tokio::test(start_paused = true)]
async fn a_crowded_intent_is_cut_short_without_losing_what_matters() {
    let shop = shop();
    for attempt in 0..150 {
        shop.order("/park", &format!("a#{attempt}"), Fate::Declined).await;
    }
    shop.order("/park", "a#last", Fate::Approved).await;
    let repeats = std::iter::repeat_n(shop.report(), 3000).flatten();
    let crowd = (0..3000).map(|number| stray(&format!("x{number}"), "b"));
    let (summary, findings) = run(&shop.reconciliation(), repeats.chain(crowd)).await;
    assert_eq!((summary.agreed, findings.len(), findings[0].charges.len()), (1, 1, 100));
}
