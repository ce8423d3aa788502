//! An HTTP server that follows a script, and remembers what it was sent.

use std::net::SocketAddr;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use onceward_client::journal::Journal;
use onceward_client::{Client, ClientBuilder, MemoryJournal};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Debug, Clone)]
pub(crate) struct Reply {
    wire: String,
    held: bool,
}

/// `headers` is `name: value` pairs with `|` between them.
pub(crate) fn reply(status: u16, headers: &str, body: &str) -> Reply {
    let headers: String = headers.split_terminator('|').map(|header| format!("{header}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n", body.len());
    Reply { wire: format!("{head}{headers}\r\n{body}"), held: false }
}

pub(crate) fn status(status: u16) -> Reply {
    reply(status, "", "")
}

pub(crate) const RECEIPT: &str = r#"{"id":"ch_1"}"#;

pub(crate) fn created() -> Reply {
    reply(201, "", RECEIPT)
}

pub(crate) fn lost() -> Reply {
    Reply { wire: String::new(), held: false }
}

impl Reply {
    /// Waits for [`Api::release`].
    pub(crate) fn held(self) -> Self {
        Self { held: true, ..self }
    }

    pub(crate) fn cut_off(mut self) -> Self {
        self.wire.pop();
        self
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Seen {
    /// The method and the target.
    pub(crate) line: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn key(&self) -> &str {
        self.header("idempotency-key").expect("the request has a key")
    }
}

pub(crate) struct Api {
    pub(crate) address: SocketAddr,
    seen: watch::Sender<Vec<Seen>>,
    released: watch::Sender<bool>,
    _server: JoinSet<()>,
}

impl Api {
    /// Gives the replies in order, then repeats the last.
    pub(crate) async fn start(script: impl Into<Arc<[Reply]>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, script) = (listener.local_addr().unwrap(), script.into());
        let (seen, released) = (watch::Sender::new(Vec::new()), watch::Sender::new(false));
        let (mut server, shared) = (JoinSet::new(), (script, seen.clone(), released.subscribe()));
        server.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (script, seen, released) = shared.clone();
                tokio::spawn(answer(BufReader::new(socket), script, seen, released));
            }
        });
        Self { address, seen, released, _server: server }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn builder_on(&self, journal: impl Journal) -> ClientBuilder {
        super::hasty(self.url(), journal)
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        self.builder_on(MemoryJournal::new())
    }

    pub(crate) fn client_on(&self, journal: impl Journal) -> Client {
        self.builder_on(journal).build().unwrap()
    }

    pub(crate) fn client(&self) -> Client {
        self.client_on(MemoryJournal::new())
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    pub(crate) async fn has_seen(&self, requests: usize) {
        self.seen.subscribe().wait_for(|seen| seen.len() >= requests).await.unwrap();
    }

    pub(crate) fn release(&self) {
        self.released.send_replace(true);
    }

    /// Asserts that there were this many requests, all with one method, target, key and body.
    #[track_caller]
    pub(crate) fn saw_one_operation(&self, attempts: usize) {
        let seen = self.seen();
        assert_eq!(seen.len(), attempts, "attempts");
        for it in &seen {
            assert_eq!((&it.line, it.key(), &it.body), (&seen[0].line, seen[0].key(), &seen[0].body));
        }
    }
}

async fn answer(
    mut socket: BufReader<TcpStream>,
    script: Arc<[Reply]>,
    seen: watch::Sender<Vec<Seen>>,
    mut released: watch::Receiver<bool>,
) -> Option<()> {
    let (request, mut index) = (read(&mut socket).await?, 0);
    seen.send_modify(|seen| {
        index = seen.len().min(script.len() - 1);
        seen.push(request);
    });
    drop(seen);
    released.wait_for(|&released| released || !script[index].held).await.ok()?;
    socket.write_all(script[index].wire.as_bytes()).await.ok()
}

async fn read(socket: &mut BufReader<TcpStream>) -> Option<Seen> {
    let (mut lines, mut headers) = (socket.lines(), HeaderMap::new());
    let line = lines.next_line().await.ok()??.rsplit_once(' ')?.0.to_owned();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.append(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
    }
    let length = headers.get("content-length").map_or(0, |it| it.to_str().unwrap().parse().unwrap());
    let mut body = vec![0; length];
    socket.read_exact(&mut body).await.ok()?;
    Some(Seen { line, headers, body: String::from_utf8(body).unwrap() })
}
