//! Callers on a bad network.

use std::net::SocketAddr;
use std::time::Duration;

use onceward_client::{Client, Error, MemoryJournal};
use onceward_examples::proxy::{Fault, Proxy};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tower::BoxError;

use crate::provider::Card;
use crate::shop::Order;

pub(crate) fn start(server: SocketAddr, rate: u16) -> Result<(), BoxError> {
    let network = Proxy::start(server, fastrand::u64(..))?;
    let caller = |account| {
        let client = Client::builder(network.url(""), MemoryJournal::new());
        client.account(account).bearer_auth(account).retry_budget(rate.into(), 0.5).build()
    };
    let callers = [caller("acct_1042")?, caller("acct_2210")?, caller("acct_3875")?];
    tokio::spawn(async move {
        let mut ticks = interval(Duration::from_secs(1) / rate.into());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for number in 0_u64.. {
            ticks.tick().await;
            // The network is at its worst for ten seconds in every minute.
            let chance = if (30..40).contains(&(number / u64::from(rate) % 60)) { 0.15 } else { 0.03 };
            network.set_faults(&[(Fault::DropReply, chance), (Fault::Duplicate, chance)]);
            tokio::spawn(call(callers[fastrand::usize(..callers.len())].clone(), number));
        }
    });
    Ok(())
}

/// The rare faults come on a schedule, so that there is something to look at from the start.
async fn call(caller: Client, number: u64) {
    let (path, card) = match number % 2000 {
        5 | 1300 => ("/payments", Card::LosesAnswer),
        20 => ("/payments", Card::LosesCall),
        30 => ("/refunds", Card::LosesAnswer),
        400 => ("/payments", Card::ChargedByHand),
        turn if turn % 10 == 1 => ("/refunds", Card::Good),
        turn if turn % 50 == 2 => ("/reviews", Card::Good),
        _ => ("/payments", Card::Good),
    };
    let order =
        Order { order: format!("order-{}", 70_000 + number), cents: fastrand::u64(500..20_000), card };
    // The name makes each further try the same operation, under the same key.
    let send = || caller.post(path).operation(&order.order).json(&order).send();
    let mut result = send().await;
    while let Err(Error::Unknown(_)) = result {
        sleep(Duration::from_secs(5)).await;
        result = send().await;
        if let Ok(response) = &result {
            println!("{} has its answer: {} {}", order.order, response.status(), response.text());
        }
    }
    _ = caller.forget(&order.order).await;
}
