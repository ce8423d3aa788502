//! The caller. It keeps no checkpoint: an invoice's name is all that a rerun needs.

use std::path::PathBuf;
use std::process::ExitCode;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use onceward_client::{BoxError, Client, Error, Response, SqliteJournal};
use onceward_examples::errors::with_causes;
use serde_json::json;

#[derive(clap::Args)]
pub(crate) struct Batch {
    /// The SQLite journal
    #[arg(long, value_name = "FILE")]
    journal: PathBuf,
    /// How many invoices there are
    #[arg(long, default_value_t = 100_000)]
    count: u64,
    /// How many are in flight at once
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// The bank's base URL
    url: String,
}

async fn pay(client: &Client, invoice: u64) -> Result<Response, Error> {
    let charge = json!({ "invoice": invoice, "amount": 1000 + invoice % 9000 });
    client.post("/charges").operation(format_args!("invoice-{invoice}")).json(&charge).send().await
}

pub(crate) async fn all(batch: Batch) -> Result<ExitCode, BoxError> {
    let journal = SqliteJournal::open(&batch.journal).await?;
    let client = Client::builder(&batch.url, journal).bearer_auth("billing").build()?;
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} invoices, {eta} left")?;
    let bar = ProgressBar::new(batch.count).with_style(style);

    // Invoices are made as they are needed and results are only counted, so memory does not grow.
    let mut results = stream::iter(1..=batch.count)
        .map(async |invoice| (invoice, pay(&client, invoice).await))
        .buffer_unordered(batch.concurrency.into());
    let (mut paid, mut paid_earlier, mut refused) = (0, 0, 0);
    while let Some((invoice, result)) = results.next().await {
        match result {
            Ok(response) if !response.status().is_success() => {
                bar.suspend(|| eprintln!("invoice {invoice} was refused with {}", response.status()));
                refused += 1;
            }
            Ok(response) if response.is_from_journal() => paid_earlier += 1,
            Ok(_) => paid += 1,
            Err(error) => {
                // Whatever is in flight stays in the journal, and the next run finishes it.
                bar.abandon();
                eprintln!(
                    "stopped at invoice {invoice}: {}\nit is safe to run this again",
                    with_causes(&error)
                );
                return Ok(ExitCode::FAILURE);
            }
        }
        bar.inc(1);
    }
    bar.finish();
    println!("{paid} paid now, {paid_earlier} paid earlier, {refused} refused");
    Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
