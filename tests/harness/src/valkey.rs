use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;

use crate::programs::try_output;
use crate::{Process, Scratch, free_port, output, program, until_blocking};

/// A throwaway Valkey server on loopback, which syncs every write to disk. Its methods block the thread.
#[derive(Debug)]
pub struct Valkey {
    server: Process,
    cli: PathBuf,
    port: u16,
    _scratch: Scratch,
}

impl Valkey {
    /// Starts a server that the Redis store accepts.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts a server with further arguments, such as `["--appendfsync", "everysec"]`.
    pub fn with(arguments: &[&str]) -> Self {
        let (binary, scratch, port) = (program("valkey-server"), Scratch::new(), free_port());
        let mut command = scratch.command(&binary);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        command.args(["--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0"]);
        let server = Process::spawn(command.args(arguments));
        let mut valkey = Self { server, cli: binary.with_file_name("valkey-cli"), port, _scratch: scratch };
        valkey.wait_ready();
        valkey
    }

    fn wait_ready(&mut self) {
        until_blocking("Valkey to take commands", || {
            self.server.assert_running();
            try_output(self.command().arg("ping")).is_ok()
        });
    }

    /// `valkey-cli`, aimed at this server. It fails when the server answers with an error.
    pub fn command(&self) -> Command {
        let mut cli = Command::new(&self.cli);
        cli.args(["-e", "-h", "127.0.0.1", "-p", &self.port.to_string()]);
        cli
    }

    /// Runs one command, whose words are split at spaces, and gives its reply. Panics on an error.
    pub fn run(&self, command: &str) -> String {
        output(self.command().args(command.split(' ')))
    }

    /// One field of `INFO`, or nothing if the server does not give it.
    pub fn info(&self, field: &str) -> String {
        let info = try_output(self.command().arg("info")).unwrap_or_default();
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or("").trim().into()
    }

    /// Waits until this primary counts a replica as in step with it.
    pub fn wait_for_replica(&self) {
        until_blocking("a replica to be online", || self.info("slave0").contains("state=online"));
    }

    /// Its `redis://` URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Where it listens, which a restart keeps.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// The server, to pause or resume it.
    pub fn process(&self) -> &Process {
        &self.server
    }

    /// Sends `kill -9`.
    pub fn kill(&mut self) {
        self.server.kill();
    }

    /// Kills it if it still runs, and starts it again on its data.
    pub fn restart(&mut self) {
        self.server.respawn();
        self.wait_ready();
    }
}

/// A Valkey Cluster of three primaries, each with a replica.
#[derive(Debug)]
pub struct ValkeyCluster {
    /// At the start, nodes 0 to 2 are primaries, and node `n + 3` is the replica of node `n`.
    pub nodes: [Valkey; 6],
}

impl ValkeyCluster {
    /// Starts the nodes, and waits until each knows all the others and the replicas are in step.
    pub fn start() -> Self {
        let settings = "--cluster-enabled yes --cluster-node-timeout 5000 --cluster-require-full-coverage no \
                        --cluster-replica-validity-factor 0 --min-replicas-to-write 1 --cluster-port";
        let buses = [(); 6].map(|()| free_port().to_string());
        let nodes = buses
            .each_ref()
            .map(|bus| Valkey::with(&settings.split(' ').chain([&**bus]).collect::<Vec<_>>()));
        for (number, (node, slots)) in nodes.iter().zip(["0 5460", "5461 10922", "10923 16383"]).enumerate() {
            node.run(&format!("cluster set-config-epoch {}", number + 1));
            node.run(&format!("cluster addslotsrange {slots}"));
        }
        for (number, node) in nodes.iter().enumerate() {
            for (other, bus) in nodes.iter().zip(&buses).take(number) {
                node.run(&format!("cluster meet 127.0.0.1 {} {bus}", other.port));
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[3..]) {
            let id = primary.run("cluster myid");
            until_blocking("a node to become a replica", || {
                try_output(replica.command().args(["cluster", "replicate", &id])).is_ok()
            });
        }
        nodes[..3].iter().for_each(Valkey::wait_for_replica);
        until_blocking("the cluster to agree", || {
            nodes.iter().all(|node| {
                let info = node.run("cluster info");
                info.contains("cluster_state:ok")
                    && info.contains("cluster_slots_ok:16384")
                    && node.run("cluster nodes").matches("slave ").count() == 3
            })
        });
        Self { nodes }
    }

    /// The URL of its first node.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }
}
