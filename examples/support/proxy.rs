//! A TCP proxy that breaks traffic on purpose.
//!
//! It knows no protocol. An *exchange* starts when the caller speaks after the server did, or first,
//! and each exchange meets at most one [`Fault`]. The seed fixes the order of the faults; which
//! exchange meets which depends on timing.

mod link;

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

/// What can happen to an exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The server gets half of the request's first packet, and both sides are cut off.
    CutRequest,
    /// The server gets the request, and both sides are cut off before it can answer.
    HangUp,
    /// The server answers, and the caller is cut off instead of hearing it.
    DropReply,
    /// The caller gets half of the reply's first packet.
    CutReply,
    /// The request is held back for up to this long.
    Delay(Duration),
    /// The caller is cut off, and the request still reaches the server, up to this much later.
    Late(Duration),
    /// The server also gets a copy of the request, on another connection. That reply is thrown away.
    Duplicate,
}

/// A running proxy. It has its own thread, so a test may block or pause its clock. Dropping it stops it.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    stalled: watch::Sender<bool>,
    cut: watch::Sender<()>,
    /// Each late or duplicate request holds a receiver until the server has answered it.
    strays: watch::Sender<()>,
}

#[derive(Debug)]
struct State {
    /// The first gets the next connection.
    upstreams: Vec<SocketAddr>,
    random: fastrand::Rng,
    chances: Vec<(Fault, f64)>,
    script: VecDeque<Fault>,
    exchanges: u64,
    faults: u64,
}

impl Proxy {
    /// Listens on a loopback port, and passes everything to `upstream` until it is given faults.
    pub fn start(upstream: SocketAddr, seed: u64) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let random = fastrand::Rng::with_seed(seed);
        let state = State {
            upstreams: vec![upstream],
            random,
            chances: vec![],
            script: VecDeque::new(),
            exchanges: 0,
            faults: 0,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            stalled: watch::Sender::new(false),
            cut: watch::Sender::new(()),
            strays: watch::Sender::new(()),
        });
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(accept(listener, shared.clone()));
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { address, shared, _stop: stop })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its `http://` URL for `path`, which starts with a slash or is empty.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Sets each fault's chance per exchange, from 0 to 1. An empty list heals the link.
    pub fn set_faults(&self, chances: &[(Fault, f64)]) {
        self.shared.state().chances = chances.to_vec();
    }

    /// Gives `fault` to the next exchange that has none yet.
    pub fn inject(&self, fault: Fault) {
        self.shared.state().script.push_back(fault);
    }

    /// Sends new connections to another server.
    pub fn redirect(&self, upstream: SocketAddr) {
        self.spread(&[upstream]);
    }

    /// Sends new connections to these servers in turn.
    pub fn spread(&self, upstreams: &[SocketAddr]) {
        assert!(!upstreams.is_empty(), "a proxy needs a server");
        self.shared.state().upstreams = upstreams.to_vec();
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.shared.cut.send_replace(());
    }

    /// Holds all bytes, in both directions, until [`resume`](Self::resume).
    pub fn stall(&self) {
        self.shared.stalled.send_replace(true);
    }

    /// Lets held bytes flow.
    pub fn resume(&self) {
        self.shared.stalled.send_replace(false);
    }

    /// Waits until the server has answered every late and duplicate request.
    pub async fn drained(&self) {
        self.shared.strays.closed().await;
    }

    /// How many exchanges callers have begun.
    pub fn exchanges(&self) -> u64 {
        self.shared.state().exchanges
    }

    /// How many of them met a fault.
    pub fn faults(&self) -> u64 {
        self.shared.state().faults
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn flowing(&self) {
        let _ = self.stalled.subscribe().wait_for(|stalled| !stalled).await;
    }
}

impl State {
    fn next_upstream(&mut self) -> SocketAddr {
        let next = self.upstreams[0];
        self.upstreams.rotate_left(1);
        next
    }

    /// Begins an exchange, and draws its fault.
    fn draw(&mut self) -> Option<Fault> {
        let mut roll = self.random.f64();
        let by_chance = self.chances.iter().find_map(|&(fault, chance)| {
            roll -= chance;
            (roll < 0.0).then_some(fault)
        });
        let fault = self.script.pop_front().or(by_chance);
        self.exchanges += 1;
        self.faults += u64::from(fault.is_some());
        let share = self.random.f64();
        Some(match fault? {
            Fault::Delay(most) => Fault::Delay(most.mul_f64(share)),
            Fault::Late(most) => Fault::Late(most.mul_f64(share)),
            other => other,
        })
    }
}

async fn accept(listener: std::net::TcpListener, shared: Arc<Shared>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let Ok((caller, _)) = listener.accept().await else { continue };
        let (shared, mut cut) = (shared.clone(), shared.cut.subscribe());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = cut.changed() => {}
                _ = link::relay(caller, &shared) => {}
            }
        });
    }
}
