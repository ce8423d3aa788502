//! Starts the processes, harms them on schedule, and then lets everything finish.

mod schedule;
mod world;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use onceward_examples::proxy::Proxy;
use onceward_harness::{Database, Process, Scratch};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use self::schedule::{Harm, Victim};
use self::world::World;
use crate::Settings;
use crate::actors::CALLERS;
use crate::counter::{Counter, FINISH};
use crate::evidence::{self, Alert};

const SERVERS: usize = 3;
/// How long a run may stand still. Only a run that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(180);
/// Without a safeguard, records can be left so that they never finish.
const SABOTAGED_FINISH: Duration = Duration::from_secs(15);

/// A run that has ended. Its database and its evidence last as long as it does.
pub(crate) struct Run {
    pub(crate) folder: PathBuf,
    pub(crate) database: Database,
    /// What never came, if the run had to be cut short.
    pub(crate) gave_up: Option<&'static str>,
    settings: Settings,
    took: Duration,
    inflicted: Vec<Harm>,
    world: World,
    _scratch: Scratch,
}

pub(crate) async fn run(settings: &Settings) -> Result<Run, BoxError> {
    let scratch = Scratch::new();
    let folder = settings.keep.clone().unwrap_or_else(|| scratch.path().join("evidence"));
    std::fs::create_dir(&folder).map_err(|error| format!("could not make {}: {error}", folder.display()))?;
    let gate = Counter::gate(&folder)?;
    let progress: Vec<_> =
        (0..CALLERS).map(|caller| Counter::progress(&folder, caller)).collect::<Result<_, _>>()?;
    let (world, began) = (World::start(settings, &folder).await?, Instant::now());
    let mut run = Run {
        folder,
        database: world.database.clone(),
        gave_up: None,
        settings: settings.clone(),
        took: Duration::ZERO,
        inflicted: Vec::new(),
        world,
        _scratch: scratch,
    };
    let harmed = run.harm(&gate, || progress.iter().map(Counter::get).sum()).await;
    run.gave_up = match harmed {
        Ok(()) if settings.without.is_some() => {
            timeout(SABOTAGED_FINISH, run.finish(&gate)).await.unwrap_or(Err("the run to finish")).err()
        }
        Ok(()) => run.finish(&gate).await.err(),
        Err(what) => Some(what),
    };
    for process in run.world.callers.iter_mut().chain(&mut run.world.servers) {
        process.kill();
        if run.gave_up.is_some() {
            eprint!("{}", process.log());
        }
    }
    run.took = began.elapsed();
    Ok(run)
}

impl Run {
    /// The gate keeps the callers just ahead of the schedule, so a slow machine meets the same strikes as a fast one.
    async fn harm(&mut self, gate: &Counter, begun: impl Fn() -> u64) -> Result<(), &'static str> {
        let Settings { seed, operations, .. } = self.settings;
        let (lead, mut strikes) =
            (2 * schedule::spacing(operations), schedule::strikes(seed, operations).peekable());
        let (mut wounds, mut struck) = (Vec::<(Harm, Instant)>::new(), Instant::now());
        while strikes.peek().is_some() || !wounds.is_empty() || begun() < operations {
            gate.set(strikes.peek().map_or(operations, |next| next.at + lead));
            let strike = strikes.next_if(|next| begun() >= next.at);
            // A victim takes one harm at a time.
            let is_over = |(harm, until): &mut (Harm, Instant)| {
                *until <= Instant::now() || strike.is_some_and(|strike| strike.harm.has_victim_of(*harm))
            };
            for (harm, _) in wounds.extract_if(.., is_over).collect::<Vec<_>>() {
                self.world.heal(harm).await;
            }
            if let Some(strike) = strike {
                self.world.inflict(strike.harm);
                struck = Instant::now();
                wounds.push((strike.harm, struck + strike.lasts));
                self.inflicted.push(strike.harm);
                if self.inflicted.len().is_multiple_of(24) {
                    eprintln!("{} of {operations} operations begun", strike.at);
                }
            } else if struck.elapsed() > PATIENCE {
                return Err("the callers to go on");
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }

    /// The servers go first, so that what the callers have given up on is finished by the workers alone.
    async fn finish(&mut self, gate: &Counter) -> Result<(), &'static str> {
        let World { callers, servers, database, api_link, provider_link, database_links, .. } =
            &mut self.world;
        let is_idle = || database.sql("select count(*) from onceward_records where state in (0, 1)") == "0";
        let links = [&*api_link, provider_link];
        links.into_iter().chain(&*database_links).for_each(|link| link.set_faults(&[]));
        until("the servers to finish their records", is_idle).await?;
        gate.set(FINISH);
        let have_ended = |processes: &mut [Process]| {
            processes.iter_mut().all(|process| process.exit_status().is_some_and(|status| status.success()))
        };
        until("the callers to finish their journals", || have_ended(callers)).await?;
        for link in links {
            link.drained().await;
        }
        until("the servers to finish their records", is_idle).await?;
        servers.iter().for_each(Process::terminate);
        until("the servers to drain", || have_ended(servers)).await?;

        // One server starts again, and makes the round of reminders that would otherwise come within hours.
        servers[0].restart().await;
        until("the reminders", || {
            let mut reminded = HashSet::new();
            let note = |Alert { kind, key, .. }| _ = kind == "still-parked" && reminded.insert(key);
            evidence::read(&self.folder, 0, note).expect("the alerts can be read");
            is_idle()
                && database.sql("select count(*) from onceward_records where state = 2")
                    == reminded.len().to_string()
        })
        .await
    }
}

async fn until(what: &'static str, mut condition: impl FnMut() -> bool) -> Result<(), &'static str> {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > PATIENCE {
            return Err(what);
        }
        sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { settings: Settings { seed, operations, .. }, took, world, .. } = self;
        writeln!(f, "seed {seed}: {operations} operations in {:.0} s", took.as_secs_f64())?;
        if let Some(what) = self.gave_up {
            writeln!(f, "FAILED: gave up waiting for {what}")?;
        }
        let count = |is: fn(&&Harm) -> bool| self.inflicted.iter().filter(is).count() as u64;
        writeln!(f, "\nfaults")?;
        for (what, count) in [
            ("caller kills", count(|harm| matches!(harm, Harm::Kill(Victim::Caller(_))))),
            ("caller pauses", count(|harm| matches!(harm, Harm::Pause(Victim::Caller(_))))),
            ("server kills", count(|harm| matches!(harm, Harm::Kill(Victim::Server(_))))),
            ("server pauses", count(|harm| matches!(harm, Harm::Pause(Victim::Server(_))))),
            ("database crashes", count(|harm| matches!(harm, Harm::CrashDatabase))),
            ("on the link to the servers", world.api_link.faults()),
            ("on the links to the database", world.database_links.iter().map(Proxy::faults).sum()),
            ("on the link to the provider", world.provider_link.faults()),
        ] {
            crate::checker::row(f, what, count)?;
        }
        Ok(())
    }
}
