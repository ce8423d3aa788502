use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::programs::try_output;
use crate::wait::pauses;
use crate::watchdog::Watchdog;
use crate::{free_port, output};

/// A real process, with its output captured. It is killed when dropped, and a failed test shows its log.
#[derive(Debug)]
pub struct Process {
    command: Command,
    child: Child,
    log: File,
    port: Option<u16>,
    end_signal: &'static str,
    /// Gone once the child is reaped, since its id may then be given to another process.
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command`, which is taken: the caller's is left empty.
    pub fn spawn(command: &mut Command) -> Self {
        Self::ended_by("KILL", command)
    }

    /// Starts `command` with `--port` and a free port added, and waits until it listens.
    pub async fn serve(command: &mut Command) -> Self {
        let port = free_port();
        Self::serve_on(port, command.args(["--port", &port.to_string()])).await
    }

    /// Starts `command`, which has been told its port, and waits until it listens there.
    pub async fn serve_on(port: u16, command: &mut Command) -> Self {
        let mut process = Self::spawn(command);
        process.port = Some(port);
        process.listening().await;
        process
    }

    pub(crate) fn ended_by(end_signal: &'static str, command: &mut Command) -> Self {
        let mut command = std::mem::replace(command, Command::new(""));
        let log = tempfile::tempfile().expect("could not make a log file");
        let writer = || log.try_clone().expect("could not share the log file");
        command.stdin(Stdio::null()).stdout(writer()).stderr(writer());
        let (child, watchdog) = launch(&mut command, end_signal);
        Self { command, child, log, port: None, end_signal, watchdog: Some(watchdog) }
    }

    async fn listening(&mut self) {
        for pause in pauses("a server to listen") {
            self.assert_running();
            if TcpStream::connect(self.address()).is_ok() {
                return;
            }
            tokio::time::sleep(pause).await;
        }
    }

    pub(crate) fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("{:?} ended early, with {status}", self.command);
        }
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Where the server listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port.expect("the process was not started as a server")).into()
    }

    /// The server's `http://` URL for `path`, which starts with a slash or is empty.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    /// All that it has written to standard output and error, across restarts.
    pub fn log(&self) -> String {
        let mut bytes = vec![0; self.log.metadata().map_or(0, |it| it.len() as usize)];
        self.log.read_exact_at(&mut bytes, 0).expect("could not read the log");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("could not ask after the process");
        self.watchdog.take_if(|_| status.is_some());
        status
    }

    /// Waits until it ends, however long that takes.
    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            match self.exit_status() {
                Some(status) => return status,
                None => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
            }
        }
    }

    /// Sends `kill -9`, and waits until the process is gone.
    pub fn kill(&mut self) {
        self.end("KILL");
    }

    /// Sends SIGTERM. [`wait`](Self::wait) gives the result.
    pub fn terminate(&self) {
        self.signal("TERM");
    }

    /// Freezes the process with SIGSTOP.
    pub fn pause(&self) {
        self.signal("STOP");
    }

    /// Wakes it with SIGCONT.
    pub fn resume(&self) {
        self.signal("CONT");
    }

    /// Sends a signal by its name, such as `INT`.
    pub fn signal(&self, name: &str) {
        assert!(self.watchdog.is_some(), "the process has ended");
        output(&mut self.kill_command(name));
    }

    /// Kills it if it still runs, starts the same command again, and waits until a server listens.
    pub async fn restart(&mut self) {
        self.respawn();
        if self.port.is_some() {
            self.listening().await;
        }
    }

    pub(crate) fn respawn(&mut self) {
        self.end(self.end_signal);
        let (child, watchdog) = launch(&mut self.command, self.end_signal);
        (self.child, self.watchdog) = (child, Some(watchdog));
    }

    pub(crate) fn end(&mut self, signal: &str) {
        if self.exit_status().is_none() {
            // A direct call where there is one, so that a kill lands at the moment that the test chose.
            if signal == "KILL" || try_output(&mut self.kill_command(signal)).is_err() {
                let _ = self.child.kill();
            }
            let _ = self.child.wait();
            self.watchdog = None;
        }
    }

    fn kill_command(&self, signal: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"kill -s "$1" "$2""#, "kill", signal, &self.id().to_string()]);
        shell
    }
}

fn launch(command: &mut Command, end_signal: &str) -> (Child, Watchdog) {
    let child = command.spawn().unwrap_or_else(|error| panic!("could not start {command:?}: {error}"));
    let watchdog = Watchdog::new(&format!(r#"kill -s {end_signal} "$1""#), child.id().to_string());
    (child, watchdog)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end(self.end_signal);
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- the end of the log of {:?}\n{tail}", self.command.get_program());
        }
    }
}
