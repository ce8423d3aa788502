//! The `send` and `backoff` examples, as real processes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use onceward_harness::{Process, Scratch, example, output};

use crate::support::*;

const PAY: [&str; 4] = ["--json", CHARGE, "--operation", "invoice"];

fn start(command: &mut Command, journal: &Path, url: &str, flags: &[&str]) -> Process {
    Process::spawn(command.arg("--journal").arg(journal).arg(url).args(flags))
}

async fn ended(mut process: Process) -> (i32, String) {
    (process.wait().await.code().unwrap(), process.log())
}

#[tokio::test]
async fn send_finishes_what_a_kill_left() {
    let (api, file) = (Api::start([created().held(), status(403), created()]).await, File::new());
    let send = |flags: &[&str]| start(&mut example("send"), &file.path(), &api.url(), flags);
    let mut killed = send(&PAY);
    api.has_seen(1).await;
    killed.kill();
    assert_eq!(ended(send(&["--forget", "invoice"])).await.0, 1);
    assert_matches!(ended(send(&["--resume"])).await, (4, log) if log.contains(api.seen()[0].key()));
    for flags in [&["--resume"][..], &PAY] {
        assert_eq!(ended(send(flags)).await, (0, format!("{RECEIPT}\n")));
    }
    api.saw_one_operation(3);
}

#[tokio::test]
async fn send_exits_3_when_nothing_was_done() {
    let (api, file) = (Api::start([status(401)]).await, File::new());
    assert_eq!(ended(start(&mut example("send"), &file.path(), &api.url(), &PAY)).await.0, 3);
}

#[tokio::test]
async fn processes_that_race_to_make_a_journal_share_one_key() {
    let (api, file) = (Api::start([created().held()]).await, File::new());
    let racers = [(); 6].map(|()| start(&mut example("send"), &file.path(), &api.url(), &PAY));
    let held = async {
        api.has_seen(6).await;
        api.release();
    };
    let all = racers.map(async |racer| assert_eq!(ended(racer).await.0, 0));
    tokio::join!(held, futures_util::future::join_all(all));
    api.saw_one_operation(6);
}

#[tokio::test]
async fn nothing_is_sent_when_the_journal_cannot_grow() {
    let (api, file) = (Api::start([created()]).await, File::new());
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 96; exec "$@""#, "sh"]).arg(example("send").get_program());
    let send = start(&mut limited, &file.path(), &api.url(), &["--json", &"1".repeat(120_000)]);
    assert_matches!(ended(send).await, (1, log) if log.contains("the journal cannot be written"));
    assert!(api.seen().is_empty() && pending(&api.client_on(file.open().await)).await.is_empty());
}

#[tokio::test]
async fn nothing_is_sent_when_the_journal_is_read_only() {
    // Permissions do not hold for root, so the program runs as the folder's owner.
    let (api, folder) = (Api::start([created()]).await, Scratch::new());
    let (program, journal) = (folder.path().join("send"), folder.path().join("journal.db"));
    output(Command::new("cp").arg(example("send").get_program()).arg(&program));
    let send = |flags: &[&str]| ended(start(&mut folder.command(&program), &journal, &api.url(), flags));
    assert_eq!(send(&["--resume"]).await.0, 0);
    fs::set_permissions(&journal, Permissions::from_mode(0o400)).unwrap();
    assert_matches!(send(&PAY).await, (1, log) if log.contains("the journal cannot be written"));
    assert!(api.seen().is_empty());
}

#[test]
fn the_backoff_example_waits_as_its_schedule_says() {
    let printed = output(&mut example("backoff"));
    let waits: Vec<u32> = printed.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(
        matches!(waits[..], [15..=25, 45..=75, 135..=225]) && printed.ends_with("201 Created"),
        "{printed}"
    );
}
