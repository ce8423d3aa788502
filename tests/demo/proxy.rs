//! Each fault does to a request what its name says.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::{seed, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// A proxy before a server that answers `ping` with `pong`, and how many whole pings that server has had.
async fn link(seed: u64) -> (Proxy, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::start(listener.local_addr().unwrap(), seed).unwrap();
    let pings = Arc::new(AtomicUsize::new(0));
    let count = pings.clone();
    tokio::spawn(async move {
        while let Ok((mut caller, _)) = listener.accept().await {
            let count = count.clone();
            tokio::spawn(async move {
                while caller.read_exact(&mut [0; 4]).await.is_ok() {
                    count.fetch_add(1, SeqCst);
                    let _ = caller.write_all(b"pong").await;
                }
            });
        }
    });
    (proxy, pings)
}

async fn ping(connection: &mut TcpStream) -> String {
    let mut reply = String::new();
    let _ = connection.write_all(b"ping").await;
    let _ = connection.take(4).read_to_string(&mut reply).await;
    reply
}

async fn connect(proxy: &Proxy) -> TcpStream {
    TcpStream::connect(proxy.address()).await.unwrap()
}

#[tokio::test]
async fn each_fault_has_its_effect_on_a_reused_connection() {
    let pause = Duration::from_millis(20);
    for (fault, reply, delivered) in [
        (Fault::CutRequest, "", 0),
        (Fault::HangUp, "", 1),
        (Fault::DropReply, "", 1),
        (Fault::CutReply, "po", 1),
        (Fault::Delay(pause), "pong", 1),
        (Fault::Late(pause), "", 1),
        (Fault::Duplicate, "pong", 2),
    ] {
        let (proxy, pings) = link(seed()).await;
        let mut connection = connect(&proxy).await;
        assert_eq!(ping(&mut connection).await, "pong");
        proxy.inject(fault);
        assert_eq!(ping(&mut connection).await, reply, "{fault:?}");
        proxy.drained().await;
        assert_eq!(ping(&mut connect(&proxy).await).await, "pong");
        until("the pings to arrive", async || pings.load(SeqCst) >= 2 + delivered).await;
        assert_eq!(
            (pings.load(SeqCst), proxy.exchanges(), proxy.faults()),
            (2 + delivered, 3, 1),
            "{fault:?}"
        );
    }
}

#[tokio::test]
async fn a_seed_fixes_the_order_of_faults() {
    let replies = async |seed| {
        let (proxy, _) = link(seed).await;
        proxy.set_faults(&[(Fault::DropReply, 0.3), (Fault::CutReply, 0.3)]);
        let mut replies = Vec::new();
        for _ in 0..40 {
            replies.push(ping(&mut connect(&proxy).await).await);
        }
        replies
    };
    let seed = seed();
    assert_eq!(replies(seed).await, replies(seed).await);
    assert_ne!(replies(seed).await, replies(!seed).await);
}

#[tokio::test]
async fn a_stall_holds_bytes_and_a_cut_loses_them() {
    let (proxy, pings) = link(seed()).await;
    let mut connection = connect(&proxy).await;
    assert_eq!(ping(&mut connection).await, "pong");
    proxy.stall();
    assert!(tokio::time::timeout(Duration::from_millis(100), ping(&mut connection)).await.is_err());
    proxy.cut();
    assert_eq!(ping(&mut connection).await, "");
    proxy.resume();
    assert_eq!(ping(&mut connect(&proxy).await).await, "pong");
    assert_eq!(pings.load(SeqCst), 2);
}
