use onceward_harness::{Database, Process, example, output, until};
use onceward_server::store::{Claimed, Growth, PostgresStore, ShardBy, ShardError, ShardedStore, Store};

use super::{assert_says, databases, open, pool, records_in};
use crate::records::{HOUR, assert_replayed, claim, fill, id, namespace, settle};

async fn grow<'a>(list: impl IntoIterator<Item = &'a Database>, by: ShardBy) -> Result<Growth, ShardError> {
    ShardedStore::options(by).add_shards(list.into_iter().map(pool)).await
}

fn rows(list: &[Database]) -> Vec<String> {
    let dumps = list.iter().map(|database| database.sql("select r from onceward_records r"));
    let mut rows: Vec<_> =
        dumps.flat_map(|dump| dump.lines().map(String::from).collect::<Vec<_>>()).collect();
    rows.sort();
    rows
}

/// Makes every such write fail, until the function is dropped.
fn break_writes(database: &Database, event: &str, condition: &str) {
    database.sql(&format!(
        "create function broken() returns trigger language plpgsql as $$ begin raise 'interrupted'; end $$; \
         create trigger broken before {event} for each row when ({condition}) execute function broken()"
    ));
}

#[tokio::test]
async fn adding_shards_goes_on_from_wherever_it_was_interrupted() {
    let list = databases::<4>();
    let old_node = open(&list[..2], ShardBy::Key).await.unwrap();
    fill(&old_node, 0..2500, HOUR).await;
    list[0].sql("update onceward_records set due = 'infinity' where get_byte(id, 5) < 128");
    let before = rows(&list[..2]);
    // Gives the new databases their tables.
    open(&list, ShardBy::Key).await.unwrap_err();

    let interruptions = [
        (3, "insert on onceward_shard", "true"),
        (1, "insert on onceward_shard", "true"),
        (3, "insert on onceward_records", "true"),
        (0, "delete on onceward_records", "get_byte(old.id, 4) > 230"),
        (1, "delete on onceward_records", "true"),
        (2, "insert on onceward_shard", "new.stage = 'ready'"),
        (0, "insert on onceward_shard", "new.stage = 'ready'"),
    ];
    for (turn, (number, event, condition)) in interruptions.into_iter().enumerate() {
        break_writes(&list[number], event, condition);
        assert_says(
            async { grow(&list, ShardBy::Key).await?.finish().await }.await.unwrap_err(),
            "interrupted",
        );
        list[number].sql("drop function broken cascade");
        let (old, new) = (open(&list[..2], ShardBy::Key).await, open(&list, ShardBy::Key).await);
        if turn == 0 {
            assert!(old.is_ok() && new.is_err(), "nothing is frozen yet");
        } else {
            assert!(matches!((old, new), (Err(ShardError::Growing(4)), Err(ShardError::Growing(4)))));
            assert!(grow(&list[..3], ShardBy::Key).await.is_err(), "the list changed half way");
        }
        // A node that was left running replays what is still there, and runs nothing.
        for id in (0..2500).step_by(100).map(id) {
            assert!(!matches!(old_node.claim(claim(&id)).await, Ok(Claimed::Won(_))));
        }
    }
    for _ in 0..2 {
        grow(&list, ShardBy::Key).await.unwrap().finish().await.unwrap();
    }

    assert!(rows(&list) == before, "records changed, or are kept twice");
    assert!(list.iter().all(|database| records_in(database) > 500));
    let store = open(&list, ShardBy::Key).await.unwrap();
    assert_replayed(&store, 0..2500).await;
    fill(&store, 2500..2600, HOUR).await;
    let moved = (0..).map(id).find(|id| store.shard_of(id) >= 2).unwrap();
    assert_says(old_node.claim(claim(&moved)).await.unwrap_err(), "restart this node");
    assert!(open(&list[..2], ShardBy::Key).await.is_err());
}

#[tokio::test]
async fn a_plain_store_grows_into_shards_by_scope_and_names_the_tenants_that_move() {
    let list = databases::<2>();
    fill(&PostgresStore::new(pool(&list[0])).await.unwrap(), 0..100, HOUR).await;
    let growth = grow(&list, ShardBy::Scope).await.unwrap();
    let moves: Vec<_> =
        (0..50).map(|tenant| growth.moves(&namespace(), &format!("tenant-{tenant}"))).collect();
    assert_eq!(growth.moved(), 2 * moves.iter().flatten().count() as u64);
    assert!(matches!(open(&list, ShardBy::Scope).await, Err(ShardError::Growing(2))));
    growth.finish().await.unwrap();

    let store = open(&list, ShardBy::Scope).await.unwrap();
    assert_replayed(&store, 0..100).await;
    for (tenant, moves) in moves.into_iter().enumerate() {
        assert_eq!(moves, (store.shard_of(&id(tenant)) == 1).then_some((0, 1)));
    }
}

#[tokio::test]
async fn a_wrong_or_untimely_growth_freezes_nothing() {
    let [a, b, c, used] = &databases();
    let store = open([a, b], ShardBy::Key).await.unwrap();
    fill(&PostgresStore::new(pool(used)).await.unwrap(), 0..1, HOUR).await;
    for wrong in [
        vec![b, a, c],
        vec![a, c, b],
        vec![c, a, b],
        vec![a, b, b],
        vec![a, b, c, c],
        vec![a, b, used],
        vec![a],
    ] {
        grow(wrong, ShardBy::Key).await.unwrap_err();
    }
    assert_says(grow([a, b, c], ShardBy::Scope).await.unwrap_err(), "by scope");
    store.claim(claim(&id(0))).await.unwrap();
    assert!(matches!(grow([a, b, c], ShardBy::Key).await, Err(ShardError::Busy(_))));
    assert!(store.update(settle(&id(0), HOUR)).await.unwrap());
    fill(&store, 1..30, HOUR).await;

    grow([a, b, c], ShardBy::Key).await.unwrap().finish().await.unwrap();
    assert_replayed(&open([a, b, c], ShardBy::Key).await.unwrap(), 0..30).await;
}

#[tokio::test]
async fn the_example_can_be_killed_half_way_and_run_again() {
    let list = databases::<3>();
    fill(&PostgresStore::new(pool(&list[0])).await.unwrap(), 0..3000, HOUR).await;
    open(&list, ShardBy::Key).await.unwrap_err();
    let command = || {
        let mut command = example("add_shards");
        command.args(["--by", "key"]).args(list.iter().map(Database::url));
        command
    };
    // A late delete waits at a gate, so the kill comes while some records are on two shards.
    let mut holder = pool(&list[0]).begin().await.unwrap();
    list[0].sql("create table gate ()");
    sqlx::query("lock table gate").execute(&mut *holder).await.unwrap();
    list[0].sql(
        "create function wait() returns trigger language plpgsql as $$ begin lock table gate; raise 'killed'; end $$; \
         create trigger wait before delete on onceward_records for each row \
         when (get_byte(old.id, 4) > 200) execute function wait()",
    );
    let mut run = Process::spawn(&mut command());
    let waiting = "select count(*) from pg_locks where relation = 'gate'::regclass and not granted";
    until("the run to be half way", async || list[0].sql(waiting) == "1").await;
    run.kill();
    holder.rollback().await.unwrap();
    list[0].sql("drop function wait cascade");
    assert!(list.iter().map(records_in).sum::<usize>() > 3000);

    output(&mut command());
    assert_eq!(list.iter().map(records_in).sum::<usize>(), 3000);
    assert_replayed(&open(&list, ShardBy::Key).await.unwrap(), 0..3000).await;
}
