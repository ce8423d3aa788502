//! Just enough HTTP/1.1 to cost less than the server that it loads.

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::{Buf, BytesMut};
use httparse::Status;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Requests;

pub(super) struct Connection {
    stream: TcpStream,
    request: Vec<u8>,
    received: BytesMut,
    body: Vec<u8>,
}

impl Connection {
    /// Waits for a first answer, so that no measured request waits to be accepted.
    pub(super) async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await.context("could not connect")?;
        stream.set_nodelay(true)?;
        let request = b"GET /count HTTP/1.1\r\nhost: bench\r\n\r\n".into();
        let mut connection = Self { stream, request, received: BytesMut::new(), body: Vec::new() };
        connection.exchange().await?;
        Ok(connection)
    }

    /// Sends one request, and says whether it was refused with 503. Any other answer has to be the right one.
    pub(super) async fn send(&mut self, requests: Requests, scope: usize) -> Result<bool> {
        let key = requests.write(scope, &mut self.request)?;
        match self.exchange().await? {
            201 if requests.is_right(&self.body, &self.request[key]) => Ok(false),
            503 => Ok(true),
            status => bail!("a wrong answer: {status} {:.300}", String::from_utf8_lossy(&self.body)),
        }
    }

    /// Sends `request`, reads the response into `body`, and gives its status.
    async fn exchange(&mut self) -> Result<u16> {
        self.body.clear();
        self.stream.write_all(&self.request).await?;
        let (status, length) = self.parse(head).await?;
        match length {
            Some(length) => self.take(length, 0).await?,
            None => loop {
                let size = self
                    .parse(|it| httparse::parse_chunk_size(it).map_err(|_| anyhow!("a bad chunk")))
                    .await?;
                self.take(size.try_into()?, "\r\n".len()).await?;
                if size == 0 {
                    break;
                }
            },
        }
        Ok(status)
    }

    async fn parse<T>(&mut self, parser: impl Fn(&[u8]) -> Result<Status<(usize, T)>>) -> Result<T> {
        loop {
            if let Status::Complete((used, value)) = parser(&self.received)? {
                self.received.advance(used);
                return Ok(value);
            }
            self.fill().await?;
        }
    }

    /// Moves `length` bytes to the body, and drops `padding` more.
    async fn take(&mut self, length: usize, padding: usize) -> Result<()> {
        while self.received.len() < length + padding {
            self.received.reserve(1 << 16);
            self.fill().await?;
        }
        self.body.extend_from_slice(&self.received[..length]);
        self.received.advance(length + padding);
        Ok(())
    }

    async fn fill(&mut self) -> Result<()> {
        self.received.reserve(2048);
        ensure!(self.stream.read_buf(&mut self.received).await? > 0, "the server closed the connection");
        Ok(())
    }
}

/// A response's status, and its length unless it is chunked.
type Head = (u16, Option<usize>);

fn head(bytes: &[u8]) -> Result<Status<(usize, Head)>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(used) = response.parse(bytes)? else { return Ok(Status::Partial) };
    let length = match response.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length")) {
        Some(header) => Some(str::from_utf8(header.value)?.parse()?),
        None => None,
    };
    Ok(Status::Complete((used, (response.code.context("no status")?, length))))
}
