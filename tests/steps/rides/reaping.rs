//! A retry that outlives its record, on the testbed's plain route.

use onceward_client::{Client, Error, ProblemCode};
use onceward_examples::proxy::{Fault, Proxy};
use onceward_harness::{Postgres, Process, example, until};

use super::post;

#[tokio::test(flavor = "multi_thread")]
async fn a_key_reused_after_reaping_charges_again_unless_the_caller_sends_its_age() {
    let database = Postgres::shared().database();
    let server =
        Process::serve(example("testbed").args(["--store", &database.url(), "--retention-ms", "1000"])).await;
    let (proxy, journal) = (Proxy::start(server.address(), 0).unwrap(), tempfile::tempdir().unwrap());
    let journal = journal.path().join("payments.db");
    let runs = async || {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        http.get(server.url("/count")).send().await.unwrap().text().await.unwrap()
    };
    let ageless = async || post(server.url("/pay"), "ageless", "{}".into()).await.unwrap().unwrap().gist();
    let pay =
        async |client: Client| client.post("/pay").bearer_auth("alice").operation("invoice").send().await;

    // The client's process gives up on a lost reply, and comes back after the record has gone.
    assert_eq!(ageless().await, "201 final");
    let file = onceward_client::SqliteJournal::open(&journal).await.unwrap();
    proxy.inject(Fault::DropReply);
    let lost = pay(Client::builder(proxy.url(""), file).attempts(1).build().unwrap()).await;
    assert!(matches!(lost, Err(Error::Unknown(_))), "{lost:?}");
    until("the reaper", async || database.sql("select count(*) from onceward_records") == "0").await;

    let late = pay(Client::open(proxy.url(""), &journal).await.unwrap()).await;
    let Err(Error::Unknown(doubt)) = late else { panic!("{late:?}") };
    assert_eq!(
        (doubt.last_response().unwrap().problem(), &*runs().await),
        (Some(ProblemCode::KeyExpired), "2")
    );
    assert_eq!((&*ageless().await, &*runs().await), ("201 final", "3"));
}
