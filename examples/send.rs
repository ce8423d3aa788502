//! Sends one payment from the command line. Kill it at any moment, then run it with `--resume`.
//!
//! Exit status: 0 a final response (or nothing to do), 3 not done, 4 unknown, 1 anything else.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser};
use onceward_client::{BoxError, Client, Error, Response, SqliteJournal, Url};
use onceward_examples::errors::with_causes;

const FINAL: u8 = 0;
const FAILED: u8 = 1;
const NOT_DONE: u8 = 3;
const UNKNOWN: u8 = 4;

/// Sends a payment through a journal, so that no retry or crash repeats it.
#[derive(Parser)]
struct Options {
    /// The SQLite journal
    #[arg(long, value_name = "FILE")]
    journal: PathBuf,
    /// How long to keep trying
    #[arg(long, value_name = "N", default_value_t = 60_000)]
    deadline_ms: u64,
    /// How long one attempt may take
    #[arg(long, value_name = "N", default_value_t = 30_000)]
    attempt_timeout_ms: u64,
    /// Sent as `Authorization: Bearer T`, and never journalled
    #[arg(long, value_name = "T")]
    token: Option<String>,
    /// Where to POST. Its origin is the API.
    url: Url,
    #[command(flatten)]
    action: Action,
    /// Names the operation, so that running this again does not pay again
    #[arg(long, value_name = "NAME", conflicts_with_all = ["resume", "forget"])]
    operation: Option<String>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Action {
    /// The body, sent as it stands
    #[arg(long, value_name = "BODY", allow_hyphen_values = true)]
    json: Option<String>,
    /// Sends everything that is pending for this API
    #[arg(long)]
    resume: bool,
    /// Drops a finished operation's result, so that its name can be used again
    #[arg(long, value_name = "NAME")]
    forget: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let filter = tracing_subscriber::EnvFilter::from_default_env();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    ExitCode::from(match Options::try_parse() {
        Ok(options) => run(options).await.unwrap_or_else(|error| complain(&*error, FAILED)),
        Err(usage) => {
            _ = usage.print();
            if usage.use_stderr() { FAILED } else { FINAL }
        }
    })
}

async fn run(options: Options) -> Result<u8, BoxError> {
    let journal = SqliteJournal::open(&options.journal).await?;
    let mut client = Client::builder(options.url.join("/").map(without_credentials)?, journal)
        .deadline(Duration::from_millis(options.deadline_ms))
        .attempt_timeout(Duration::from_millis(options.attempt_timeout_ms));
    if let Some(token) = options.token {
        client = client.bearer_auth(token);
    }
    let client = client.build()?;

    if let Some(body) = options.action.json {
        let mut request = client.post(options.url).header("content-type", "application/json").body(body);
        if let Some(name) = options.operation {
            request = request.operation(name);
        }
        Ok(report(request.send().await))
    } else if let Some(name) = options.action.forget {
        client.forget(name).await?;
        Ok(FINAL)
    } else {
        let (mut resumed, mut worst) = (client.resume(16), FINAL);
        while let Some(next) = resumed.next().await {
            worst = worst.max(report(next.map_or_else(|error| Err(error.into()), |it| it.result)));
        }
        Ok(worst)
    }
}

fn without_credentials(mut url: Url) -> Url {
    _ = (url.set_username(""), url.set_password(None));
    url
}

fn report(result: Result<Response, Error>) -> u8 {
    match result {
        Ok(response) => {
            // The payment is final even if nobody is reading.
            _ = std::io::stdout().write_all(&[response.bytes(), &b"\n"[..]].concat());
            FINAL
        }
        Err(error @ Error::NotDone(_)) => complain(&error, NOT_DONE),
        Err(error @ Error::Unknown(_)) => complain(&error, UNKNOWN),
        Err(error) => complain(&error, FAILED),
    }
}

fn complain(error: &(dyn std::error::Error + 'static), status: u8) -> u8 {
    eprintln!("send: {}", with_causes(error));
    status
}
