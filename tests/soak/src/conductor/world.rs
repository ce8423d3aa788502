//! The processes, the links between them, and how each is harmed and healed.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::{Database, Postgres, Process, free_port};

use super::SERVERS;
use super::schedule::{Harm, Victim};
use crate::Settings;
use crate::actors::{CALLERS, Part, Role, TABLES};

// The chance that an exchange meets a fault. An operation with steps has a dozen exchanges with the database.
const API_FAULTS: f64 = 0.07;
const PROVIDER_FAULTS: f64 = 0.03;
const DATABASE_FAULTS: f64 = 0.001;
const STORM_FAULTS: f64 = 0.15;

pub(super) struct World {
    pub(super) callers: Vec<Process>,
    pub(super) servers: Vec<Process>,
    _provider: Process,
    pub(super) postgres: Postgres,
    pub(super) database: Database,
    /// Also the load balancer.
    pub(super) api_link: Proxy,
    pub(super) provider_link: Proxy,
    /// One for each server.
    pub(super) database_links: Vec<Proxy>,
}

impl World {
    pub(super) async fn start(settings: &Settings, folder: &Path) -> io::Result<Self> {
        let postgres = Postgres::builder().setting("fsync", "on").setting("max_connections", "300").start();
        let database = postgres.database();
        database.sql(TABLES);
        let program = std::env::current_exe()?;
        let actor = |number: usize, role| {
            let part =
                Part { settings: settings.clone(), folder: folder.into(), number: number as u64, role };
            let mut command = Command::new(&program);
            command.args(["act", &serde_json::to_string(&part).expect("a part is plain data")]);
            command.env("RUST_LOG", std::env::var("RUST_LOG").unwrap_or_else(|_| "off".into()));
            command
        };
        let mut seeds = fastrand::Rng::with_seed(!settings.seed);
        let mut link = |upstream, chance| {
            Proxy::start(upstream, seeds.u64(..)).inspect(|link: &Proxy| link.set_faults(&faults(chance)))
        };

        let port = free_port();
        let provider = Process::serve_on(port, &mut actor(0, Role::Provider { port })).await;
        let provider_link = link(provider.address(), PROVIDER_FAULTS)?;
        let (mut servers, mut addresses, mut database_links) = (Vec::new(), Vec::new(), Vec::new());
        for number in 0..SERVERS {
            let (port, link) = (free_port(), link(postgres.address(), DATABASE_FAULTS)?);
            let (database, provider) = (database.url_at(link.address().port()), provider_link.url("/"));
            servers.push(Process::spawn(&mut actor(number, Role::Server { port, database, provider })));
            addresses.push(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
            database_links.push(link);
        }
        let listen = async || addresses.iter().all(|address| std::net::TcpStream::connect(address).is_ok());
        onceward_harness::until("the servers to listen", listen).await;
        let api_link = link(addresses[0], API_FAULTS)?;
        api_link.spread(&addresses);
        let caller = |number| Process::spawn(&mut actor(number, Role::Caller { api: api_link.url("") }));
        let callers = (0..CALLERS as usize).map(caller).collect();
        Ok(Self {
            callers,
            servers,
            _provider: provider,
            postgres,
            database,
            api_link,
            provider_link,
            database_links,
        })
    }

    pub(super) fn inflict(&mut self, harm: Harm) {
        match harm {
            Harm::Kill(victim) => self.living(victim).kill(),
            Harm::Pause(victim) => self.living(victim).pause(),
            Harm::CrashDatabase => self.postgres.crash(),
            Harm::Storm(server) => self.database_links[server].set_faults(&faults(STORM_FAULTS)),
        }
    }

    pub(super) async fn heal(&mut self, harm: Harm) {
        match harm {
            Harm::Kill(victim) => self.process(victim).restart().await,
            Harm::Pause(victim) => self.process(victim).resume(),
            Harm::CrashDatabase => self.postgres.restart(),
            Harm::Storm(server) => self.database_links[server].set_faults(&faults(DATABASE_FAULTS)),
        }
    }

    fn process(&mut self, victim: Victim) -> &mut Process {
        match victim {
            Victim::Caller(number) => &mut self.callers[number],
            Victim::Server(number) => &mut self.servers[number],
        }
    }

    /// A restart must not hide that a process had died by itself.
    fn living(&mut self, victim: Victim) -> &mut Process {
        let process = self.process(victim);
        assert_eq!(process.exit_status(), None, "{victim:?} ended by itself");
        process
    }
}

/// Every kind of fault, with equal shares of this chance.
fn faults(chance: f64) -> [(Fault, f64); 7] {
    let (delay, late) = (Fault::Delay(Duration::from_millis(500)), Fault::Late(Duration::from_secs(2)));
    [Fault::CutRequest, Fault::HangUp, Fault::DropReply, Fault::CutReply, Fault::Duplicate, delay, late]
        .map(|fault| (fault, chance / 7.0))
}
