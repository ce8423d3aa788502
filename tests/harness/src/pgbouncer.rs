use crate::{Postgres, Process, Scratch, free_port, program};

/// A throwaway PgBouncer, 1.21 or later, in front of every database of a cluster.
#[derive(Debug)]
pub struct PgBouncer {
    server: Process,
    _scratch: Scratch,
}

impl PgBouncer {
    /// Starts it with these lines added to its `[pgbouncer]` section, and waits until it listens.
    pub async fn start(cluster: &Postgres, settings: &[&str]) -> Self {
        let (scratch, port) = (Scratch::new(), free_port());
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\n{}\n",
            cluster.port(),
            settings.join("\n"),
        );
        std::fs::write(scratch.path().join("pgbouncer.ini"), config).expect("could not write pgbouncer.ini");
        let mut command = scratch.command(program("pgbouncer-new"));
        Self { server: Process::serve_on(port, command.arg("pgbouncer.ini")).await, _scratch: scratch }
    }

    /// Its port, for [`Database::url_at`](crate::Database::url_at).
    pub fn port(&self) -> u16 {
        self.server.address().port()
    }
}
