//! One connection through the proxy.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::{Fault, Shared};

const PACKET: usize = 64 * 1024;

/// Passes bytes both ways, until either side closes or a fault cuts them off.
pub(super) async fn relay(mut caller: TcpStream, shared: &Shared) -> io::Result<()> {
    caller.set_nodelay(true)?;
    let mut server = connect(shared).await?;
    let (mut request, mut reply) = (vec![0; PACKET], vec![0; PACKET]);
    let (mut fault, mut copy, mut server_spoke_last) = (None, None, true);
    loop {
        tokio::select! {
            read = caller.read(&mut request) => {
                let packet = &request[..read?];
                shared.flowing().await;
                if packet.is_empty() {
                    return Ok(());
                }
                if std::mem::take(&mut server_spoke_last) {
                    fault = shared.state().draw();
                    match fault {
                        Some(Fault::CutRequest) => return server.write_all(&packet[..packet.len() / 2]).await,
                        Some(Fault::HangUp) => return server.write_all(&whole(packet, caller).await).await,
                        Some(Fault::Delay(time)) => sleep(time).await,
                        Some(Fault::Late(time)) => {
                            let late = stray(server, shared);
                            let request = whole(packet, caller).await;
                            sleep(time).await;
                            return late.send(request).map_err(io::Error::other);
                        }
                        Some(Fault::Duplicate) => copy = Some(stray(connect(shared).await?, shared)),
                        _ => {}
                    }
                }
                if let Some(copy) = &copy {
                    let _ = copy.send(packet.to_vec());
                }
                server.write_all(packet).await?;
            }
            read = server.read(&mut reply) => {
                let packet = &reply[..read?];
                shared.flowing().await;
                (copy, server_spoke_last) = (None, true);
                match fault {
                    _ if packet.is_empty() => return Ok(()),
                    Some(Fault::DropReply) => return Ok(()),
                    Some(Fault::CutReply) => return caller.write_all(&packet[..packet.len() / 2]).await,
                    _ => caller.write_all(packet).await?,
                }
            }
        }
    }
}

async fn connect(shared: &Shared) -> io::Result<TcpStream> {
    let upstream = shared.state().next_upstream();
    let server = TcpStream::connect(upstream).await?;
    server.set_nodelay(true)?;
    Ok(server)
}

/// Reads the rest of a request, which ends when the caller falls silent, and cuts the caller off.
async fn whole(start: &[u8], mut caller: TcpStream) -> Vec<u8> {
    let mut request = start.to_vec();
    while let Ok(Ok(1..)) = timeout(Duration::from_millis(1), caller.read_buf(&mut request)).await {}
    request
}

/// Sends the server a request whose caller will not hear the answer. It ends when the sender is dropped.
fn stray(mut server: TcpStream, shared: &Shared) -> mpsc::UnboundedSender<Vec<u8>> {
    let (sender, mut packets) = mpsc::unbounded_channel::<Vec<u8>>();
    let pending = shared.strays.subscribe();
    tokio::spawn(async move {
        let _pending = pending;
        while let Some(packet) = packets.recv().await {
            server.write_all(&packet).await?;
        }
        // Closing before the answer could cancel the handler. A request that broke off gets none.
        timeout(Duration::from_secs(30), server.read_u8()).await?
    });
    sender
}
