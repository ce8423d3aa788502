//! The load generator.

mod connection;
mod request;
mod watch;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::connection::Connection;
pub use self::request::{Keys, Requests};
pub use self::watch::{most, watch};
use crate::plan::quantile;

/// How requests arrive.
#[derive(Debug, Clone, Copy)]
pub enum Arrival {
    /// This many connections, each of which sends again once it has its answer.
    Closed(usize),
    /// This many a second, however slow the answers are. Latency counts from when a request was due, so it
    /// includes any wait for one of the connections.
    Fixed { rate: f64, connections: usize },
}

#[derive(Debug, Clone, Copy)]
pub struct Answer {
    /// Whether it was a 503, and not the handler's answer.
    pub refused: bool,
    pub due: Instant,
    pub latency: Duration,
}

/// Every answer of a run.
#[derive(Debug)]
pub struct Run {
    pub answers: Vec<Answer>,
    pub start: Instant,
    pub elapsed: Duration,
}

impl Run {
    pub fn rate(&self) -> f64 {
        self.answers.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// A quantile of the latency, in milliseconds.
    pub fn latency(&self, share: f64) -> f64 {
        self.latency_where(share, |_| true)
    }

    pub fn latency_where(&self, share: f64, counts: impl Fn(&Answer) -> bool) -> f64 {
        quantile(self.answers.iter().filter(|it| counts(it)).map(|it| it.latency.as_secs_f64() * 1e3), share)
    }
}

/// Sends requests for `time`, and waits for the last answer. Each closed connection sends at least one.
pub async fn run(address: SocketAddr, requests: Requests, arrival: Arrival, time: Duration) -> Result<Run> {
    let (Arrival::Closed(count) | Arrival::Fixed { connections: count, .. }) = arrival;
    let connections =
        stream::iter(0..count).map(|_| Connection::open(address)).buffer_unordered(256).try_collect().await?;
    let start = Instant::now();
    let answers = match arrival {
        Arrival::Closed(_) => closed(connections, requests, start + time).await?,
        Arrival::Fixed { rate, .. } => fixed(connections, requests, schedule(start, rate, time)).await?,
    };
    Ok(Run { answers, start, elapsed: start.elapsed() })
}

/// Sends each scope's keys numbered below `count` once, so that [`Keys::Known`] finds them.
pub async fn prime(address: SocketAddr, requests: Requests, count: usize) -> Result<()> {
    const LANES: usize = 16;
    let lane = async |first| {
        let mut connection = Connection::open(address).await?;
        for at in (first..count * requests.scopes).step_by(LANES) {
            let one = Requests { keys: Keys::Only(at % count), ..requests };
            ensure!(!connection.send(one, at / count).await?, "a first request was refused");
        }
        Ok(())
    };
    stream::iter(0..LANES).map(lane).buffer_unordered(LANES).try_collect().await
}

async fn send(connection: &mut Connection, requests: Requests, due: Instant) -> Result<Answer> {
    let refused = connection.send(requests, fastrand::usize(..requests.scopes)).await?;
    Ok(Answer { refused, due, latency: due.elapsed() })
}

async fn closed(connections: Vec<Connection>, requests: Requests, end: Instant) -> Result<Vec<Answer>> {
    let caller = async move |mut connection| {
        let (mut answers, mut now) = (Vec::new(), Instant::now());
        while answers.is_empty() || now < end {
            let answer = send(&mut connection, requests, now).await?;
            now += answer.latency;
            answers.push(answer);
        }
        Ok(answers)
    };
    let callers: JoinSet<_> = connections.into_iter().map(|it| async move { caller(it).await }).collect();
    Ok(callers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// Gives each request's time when it comes. A thread keeps time, since tokio's timer rounds to a millisecond.
fn schedule(start: Instant, rate: f64, time: Duration) -> mpsc::UnboundedReceiver<Instant> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        (0..(rate * time.as_secs_f64()) as u64).try_for_each(|number| {
            let due = start + Duration::from_secs_f64(number as f64 / rate);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            sender.send(due)
        })
    });
    receiver
}

async fn fixed(
    mut idle: Vec<Connection>,
    requests: Requests,
    mut schedule: mpsc::UnboundedReceiver<Instant>,
) -> Result<Vec<Answer>> {
    let (mut answers, mut in_flight) = (Vec::new(), JoinSet::<Result<_>>::new());
    loop {
        tokio::select! {
            biased;
            Some(done) = in_flight.join_next() => {
                let (answer, connection) = done??;
                answers.push(answer);
                idle.push(connection);
            }
            Some(due) = schedule.recv(), if !idle.is_empty() => {
                let mut connection = idle.pop().expect("one is idle");
                in_flight.spawn(async move { Ok((send(&mut connection, requests, due).await?, connection)) });
            }
            else => return Ok(answers),
        }
    }
}
