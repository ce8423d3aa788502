//! Two ways to pay an invoice until the bank answers.

use std::time::Duration;

use onceward_client::{Client, Error};

use crate::bank::{Payment, Receipt};

const TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(100);

/// The usual loop. It cannot tell a lost request from a lost reply, and sends both again.
pub(crate) async fn plain(http: &reqwest::Client, url: &str, payment: &Payment) -> Option<Receipt> {
    for _ in 0..TRIES {
        let attempt = async { http.post(url).json(payment).send().await?.error_for_status()?.json().await };
        match attempt.await {
            Ok(receipt) => return Some(receipt),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
    None
}

/// `send` retries by itself, within a budget. If that runs out, the same name takes the same payment up again.
pub(crate) async fn onceward(client: &Client, payment: &Payment) -> Option<Receipt> {
    for _ in 0..TRIES {
        match client
            .post("/charges")
            .operation(format!("invoice-{}", payment.invoice))
            .json(payment)
            .send()
            .await
        {
            Ok(response) => return response.json().ok(),
            Err(Error::Unknown(_) | Error::NotDone(_)) => tokio::time::sleep(PAUSE).await,
            Err(error) => {
                eprintln!("invoice {}: {error}", payment.invoice);
                break;
            }
        }
    }
    None
}
