//! The example as a real process, called by tonic's client.

use std::process::Command;
use std::time::Duration;

use onceward_harness::{Process, free_port, until};
use proto::ChargeRequest;
use proto::payments_client::PaymentsClient;
use tonic::{Code, Request};

mod proto {
    tonic::include_proto!("payments");
}

async fn start() -> Process {
    let port = free_port();
    Process::serve_on(port, Command::new(env!("CARGO_BIN_EXE_onceward-grpc-example")).arg(port.to_string()))
        .await
}

/// Retries when it is told to, as a client with a retry policy does.
async fn charge(server: &Process, account: &str, key: &str, amount: u64) -> Result<String, Code> {
    let mut client = PaymentsClient::connect(server.url("")).await.unwrap();
    for _ in 0..120 {
        let mut request = Request::new(ChargeRequest { amount });
        request.metadata_mut().insert("authorization", format!("Bearer {account}").parse().unwrap());
        if !key.is_empty() {
            request.metadata_mut().insert("idempotency-key", key.parse().unwrap());
        }
        match client.charge(request).await {
            Err(status) if status.code() == Code::Unavailable => {
                let wait = status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap();
                tokio::time::sleep(Duration::from_millis(wait.parse().unwrap())).await;
            }
            result => return result.map(|reply| reply.into_inner().id).map_err(|status| status.code()),
        }
    }
    Err(Code::Unavailable)
}

fn calls(server: &Process) -> usize {
    server.log().matches("to the provider").count()
}

#[tokio::test]
async fn a_key_is_charged_once_for_its_account() {
    let server = start().await;
    let (first, second) = tokio::join!(charge(&server, "a", "k1", 5), charge(&server, "a", "k1", 5));
    assert_eq!([first.unwrap(), second.unwrap()], ["ch_1", "ch_1"]);
    assert_eq!(charge(&server, "b", "k1", 5).await.unwrap(), "ch_2");
    assert_eq!(charge(&server, "a", "k1", 6).await, Err(Code::InvalidArgument));
    assert_eq!(charge(&server, "a", "", 5).await, Err(Code::InvalidArgument));
    for _ in 0..2 {
        assert_eq!(charge(&server, "a", "k2", 99_999).await, Err(Code::FailedPrecondition));
    }
    assert_eq!(calls(&server), 3);
}

#[tokio::test]
async fn a_call_that_is_cancelled_halfway_finishes_and_is_replayed() {
    let server = start().await;
    tokio::select! {
        _ = charge(&server, "a", "k1", 5) => {}
        () = until("the provider's call", async || calls(&server) == 1) => {}
    }
    assert_eq!(charge(&server, "a", "k1", 5).await.unwrap(), "ch_1");
    assert_eq!(calls(&server), 1);
}
