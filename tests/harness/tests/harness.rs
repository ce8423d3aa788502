//! The harness keeps the promises that other tests lean on.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use onceward_harness::{Browser, Postgres, Process, until, until_some};

#[test]
fn commits_outlive_a_crash_and_reach_a_standby() {
    let mut primary = Postgres::start();
    let database = primary.database();
    database.sql("create table kept as select 7 as n; create unlogged table lost as select 7 as n");
    primary.crash();
    assert!(database.try_sql("select").is_err());
    primary.restart();
    assert_eq!(
        database.sql("select n, (select count(*) from lost), current_setting('fsync') from kept"),
        "7|0|on"
    );

    let standby = primary.standby();
    primary.configure("synchronous_standby_names", "standby");
    primary.configure("synchronous_commit", "remote_apply");
    onceward_harness::until_blocking("the standby to be synchronous", || {
        primary.sql("select sync_state from pg_stat_replication") == "sync"
    });
    primary.sql("create table late as select 8 as n");
    primary.crash();
    standby.promote();
    assert_eq!(standby.sql("update late set n = n + 1 returning n"), "9");
}

#[tokio::test]
async fn a_killed_test_leaves_no_cluster_behind() {
    const NAME: &str = "a_killed_test_leaves_no_cluster_behind";
    if std::env::var_os("HARNESS_VICTIM").is_some() {
        let cluster = Postgres::shared();
        println!("\ncluster {} {}", cluster.address(), cluster.data().display());
        return until("the kill", async || false).await;
    }
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    let mut victim = Process::spawn(this_test.args([NAME, "--nocapture"]).env("HARNESS_VICTIM", "1"));
    let line = until_some("the victim's cluster", async || {
        victim.log().lines().find_map(|line| line.strip_prefix("cluster ").map(str::to_owned))
    })
    .await;
    let (address, data) = line.split_once(' ').unwrap();
    assert!(TcpStream::connect(address).is_ok() && Path::new(data).exists());
    victim.kill();
    until("the cluster to go", async || TcpStream::connect(address).is_err() && !Path::new(data).exists())
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_browser_types_clicks_and_reports_errors() {
    let browser = Browser::start().await;
    browser.open("data:text/html,<input value=old><button onclick='p.innerText = i.value; fail()'>Go</button><p id=p>").await;
    browser.run("window.i = document.querySelector('input')").await;
    browser.fill("input", "new").await;
    browser.click("button").await;
    assert_eq!(browser.text("p").await, "new");
    assert!(browser.errors().await.concat().contains("fail is not defined"));
    browser.reload().await;
    assert_eq!(browser.run("return await Promise.resolve(p.innerText)").await, "");

    let picture = tempfile::NamedTempFile::new().unwrap();
    browser.screenshot(&picture).await;
    assert!(std::fs::read(picture).unwrap().starts_with(b"\x89PNG"));
}
