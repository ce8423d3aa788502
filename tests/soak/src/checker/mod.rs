//! Decides from the evidence and from plain SQL whether the promises held. It uses nothing of the library.

mod facts;
mod gather;
mod report;
mod rules;

use std::path::Path;

pub(crate) use report::{Report, row};
use sqlx::{Connection, PgConnection};
use tower::BoxError;

use self::rules::Rule;

/// How many intents are in memory at once. A longer run reads its evidence several times.
const WINDOW: u64 = 250_000;

pub(crate) async fn check(folder: &Path, database: &str, operations: u64) -> Result<Report, BoxError> {
    let (mut database, mut report) = (PgConnection::connect(database).await?, Report::default());
    let mut records = 0;
    for start in (0..operations).step_by(WINDOW as usize) {
        let window = gather::window(folder, &mut database, start..operations.min(start + WINDOW)).await?;
        for (intent, facts) in (start..).zip(&window) {
            records += facts.records.len() as i64;
            report.count(facts);
            for rule in Rule::ALL.into_iter().filter(|rule| rule.is_broken_by(facts)) {
                report.violate(rule, || format!("intent {intent}: {facts:?}"));
            }
        }
    }
    let all: i64 =
        sqlx::query_scalar("select count(*) from onceward_records").fetch_one(&mut database).await?;
    if all != records {
        report
            .violate(Rule::Unexplained, || format!("{all} records, and {records} under keys that were sent"));
    }
    Ok(report)
}
