//! A PostgreSQL primary dies under the layer's load, and its synchronous standby takes over.

use onceward_examples::proxy::Proxy;
use onceward_harness::{Postgres, seed};
use onceward_server::PostgresStore;
use sqlx::PgPool;

use crate::load::Load;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs three clusters under load"]
async fn killing_a_primary_whose_standby_has_stalled_loses_nothing() {
    let mut primary = Postgres::start();
    let [replication, address] = [(); 2].map(|()| Proxy::start(primary.address(), seed()).unwrap());
    let url = primary.database().url_at(address.address().port());
    let mut standby = primary.standby_through(replication.address().port());
    for server in [&mut primary, &mut standby] {
        server.configure("synchronous_standby_names", "standby");
    }
    let load = Load::start(PostgresStore::new(PgPool::connect(&url).await.unwrap()).await.unwrap());
    load.until("load", 0, |seen| seen.settled.len() > 500).await;

    replication.stall();
    let stalled = load.mark();
    let assert_refused = async |mark| {
        load.until("callers to give up", mark, |seen| seen.failed.len() > 64 || !seen.ran.is_empty()).await;
        assert_eq!(load.since(stalled).ran, [0_usize; 0], "these ran on a claim that no standby had");
    };
    assert_refused(stalled).await;
    primary.crash();
    drop(replication);

    standby.promote();
    address.redirect(standby.address());
    assert_refused(load.mark()).await;
    let _replacement = standby.standby();
    load.until("service to return", load.mark(), |seen| seen.settled.len() > 500).await;
    load.verify().await;
}
