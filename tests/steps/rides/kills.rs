//! Servers that die or freeze.

use std::collections::BTreeMap;
use std::time::Instant;

use onceward_harness::{seed, until};
use onceward_server::{State, StepState};

use super::{City, begin, book, insist};

const SHORT_LEASE: [&str; 2] = ["--lease-ms", "1000"];

/// Half of the kills are timed from the request, and half from the charge, so that every stage is hit.
async fn kills(recovery: &'static str, count: usize) -> BTreeMap<&'static str, usize> {
    let (city, mut dice) = (City::new(recovery).await, fastrand::Rng::with_seed(seed()));
    let mut server = city.server(&["--lease-ms", "1000", "--call-timeout-ms", "1500"]).await;
    let (mut stages, mut rides) = (BTreeMap::new(), Vec::new());
    for turn in 0..count {
        // A cold server's first ride says nothing about how long the next will take.
        let mut took = std::time::Duration::ZERO;
        for ride in [format!("cold {turn}"), format!("warm {turn}")] {
            let began = Instant::now();
            insist(&server, &ride).await;
            took = began.elapsed();
            rides.push(ride);
        }
        let (ride, mut hold) = (format!("killed {turn}"), city.provider.hold());
        let mut request = begin(&server, &ride);
        let delay = took.mul_f64(dice.f64() * 0.6);
        if turn % 2 == 0 {
            tokio::select! { _ = hold.charged() => {}, _ = &mut request => {} }
        }
        hold.release();
        tokio::task::block_in_place(|| std::thread::sleep(delay));
        server.restart().await;
        let stage = match (&city.rows(&ride).await[..], city.charges(&ride).len()) {
            ([], _) => "no ride",
            ([None], 0) => "a ride",
            ([None], _) => "a charge",
            _ => "both joined",
        };
        *stages.entry(stage).or_default() += 1;
        rides.push(ride);
    }
    for ride in rides {
        assert_eq!(insist(&server, &ride).await.status, 201, "{ride}");
        city.assert_charged_once(&ride).await;
    }
    eprintln!("killed with {stages:?}");
    stages
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "restarts a server 100 times"]
async fn a_hundred_kills_with_a_provider_that_deduplicates() {
    assert!(kills("resend", 100).await.contains_key("a charge"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "restarts a server 100 times"]
async fn a_hundred_kills_with_a_provider_that_can_be_asked() {
    assert!(kills("ask", 100).await.contains_key("a charge"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_between_the_charge_and_the_write_is_recovered_as_the_step_declares() {
    let check = async |recovery, gist: &str, calls| {
        let city = City::new(recovery).await;
        // To ask, it has to wait out two call timeouts.
        let timeout = if recovery == "ask" { "1500" } else { "30000" };
        let mut server = city.server(&["--lease-ms", "1000", "--call-timeout-ms", timeout]).await;
        let mut hold = city.provider.hold();
        tokio::select! { _ = hold.charged() => {}, early = insist(&server, "r") => panic!("{early:?}") }
        server.restart().await;
        assert_eq!((&*insist(&server, "r").await.gist(), city.provider.calls()), (gist, calls), "{recovery}");
        let linked = city.charges("r").pop().unwrap().filter(|_| recovery != "park");
        assert_eq!((city.rows("r").await, city.charges("r").len()), (vec![linked], 1), "{recovery}");
    };
    tokio::join!(
        check("resend", "201 final", 2),
        check("ask", "201 final", 1),
        check("park", "500 outcome-unknown unknown", 1)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn at_each_call_another_connection_sees_the_ride_and_the_intent() {
    let city = City::new("resend").await;
    let (server, mut intents) = (city.server(&[]).await, Vec::new());
    for answered in [false, true] {
        let mut hold = city.provider.hold();
        let request = begin(&server, "r");
        let charge = hold.charged().await;
        let [ride, call] = city.observer.record("r").await.steps.try_into().unwrap();
        assert_eq!(
            (&*ride.name, ride.state, city.rows("r").await),
            ("ride_created", StepState::Done, vec![None])
        );
        assert_eq!((call.state, call.derived_key), (StepState::Unknown, Some(charge.key)));
        intents.push(call.at);
        let open = "select count(*) from pg_stat_activity where datname = current_database() and state like 'idle in%'";
        assert_eq!(city.database.sql(open), "0");
        if answered {
            hold.release()
        } else {
            drop(hold)
        }
        assert_eq!(request.await.unwrap().unwrap().status, if answered { 201 } else { 503 });
    }
    assert!(intents[0] < intents[1], "the resend has an intent of its own");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_paused_in_its_call_commits_nothing_after_a_takeover() {
    let city = City::new("resend").await;
    let (paused, peer) = tokio::join!(city.server(&SHORT_LEASE), city.server(&[]));
    let (mut hold, request) = (city.provider.hold(), begin(&paused, "r"));
    hold.charged().await;
    paused.pause();
    hold.release();
    assert_eq!(book(&peer, "r").await.gist(), "201 final");
    // If the paused owner finishes too, it will write the charge back.
    city.database.sql("update rides set charge_id = 'refunded'");
    paused.resume();
    assert_eq!(request.await.unwrap().unwrap().gist(), "409 in-progress");
    assert_eq!(city.rows("r").await, [Some("refunded".into())]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_paused_in_its_transaction_adds_no_ride_and_makes_no_call() {
    let city = City::new("park").await;
    let (paused, peer) = tokio::join!(city.server(&SHORT_LEASE), city.server(&[]));
    let mut lock = city.pool.begin().await.unwrap();
    sqlx::query("lock table rides").execute(&mut *lock).await.unwrap();
    let request = begin(&paused, "r");
    let waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'relation'";
    until("the insert to wait", async || city.database.sql(waiting) == "1").await;
    paused.pause();
    lock.rollback().await.unwrap();
    assert_eq!(book(&peer, "r").await.gist(), "201 final");
    paused.resume();
    assert_ne!(request.await.unwrap().unwrap().status, 201);
    assert_eq!(city.provider.calls(), 1);
    city.assert_charged_once("r").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn completers_on_three_nodes_finish_each_abandoned_ride_once() {
    // This provider charges on every call, and this step sends again only what was refused.
    let city = City::new("park").await;
    let (mut first, rides) = (city.server(&[]).await, Vec::from_iter((0..24).map(|it| format!("r{it}"))));
    city.provider.set_code("try_again");
    for reply in futures_util::future::join_all(rides.iter().map(|ride| book(&first, ride))).await {
        assert_eq!(reply.gist(), "503 attempt-failed pending");
    }
    first.kill();
    city.provider.set_code("approved");

    // No record is due until all three are up, so that they race for each.
    city.database.sql("update onceward_records set wake = 'infinity'");
    let node = || city.server(&["--completer-ms", "10"]);
    let _nodes = tokio::join!(node(), node(), node());
    city.database.sql("update onceward_records set wake = now()");
    for ride in &rides {
        city.observer.reaches(ride, State::Finished).await;
        city.assert_charged_once(ride).await;
    }
    assert_eq!(city.provider.calls(), 2 * rides.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_completer_finishes_a_ride_whose_server_was_killed() {
    let city = City::new("resend").await;
    let (mut doomed, peer) = tokio::join!(city.server(&SHORT_LEASE), city.server(&["--completer-ms", "50"]));
    let mut hold = city.provider.hold();
    begin(&doomed, "r");
    hold.charged().await;
    doomed.kill();
    city.observer.reaches("r", State::Finished).await;
    city.assert_charged_once("r").await;
    assert_eq!(book(&peer, "r").await.gist(), "201 final replayed");
}
