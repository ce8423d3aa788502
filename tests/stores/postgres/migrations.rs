//! Making and checking the schema.

use futures_util::future::try_join_all;
use onceward_harness::Postgres;
use onceward_server::store::{PostgresStore, SchemaError, Store};

use super::{fresh, open, pool, running};
use crate::support::pay;

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_nodes_start_at_once_and_leave_the_users_ledger_alone() {
    let database = Postgres::shared().database();
    let node = |key| {
        let url = database.url();
        tokio::spawn(async move { pay(&open(&url).await, key).await })
    };
    try_join_all((0..16).map(node)).await.unwrap();
    assert_eq!(
        database.sql("select count(*) from onceward_migrations"),
        PostgresStore::MIGRATIONS.len().to_string()
    );
    let tables =
        "select string_agg(tablename, ' ' order by tablename) from pg_tables where schemaname = 'public'";
    assert_eq!(database.sql(tables), "onceward_migrations onceward_records");
}

#[tokio::test]
async fn a_team_runs_the_plain_sql_itself_and_grants_no_ddl() {
    let database = Postgres::shared().database();
    let role = format!("role_{}", database.name());
    database.sql(&format!("create role {role} login"));
    let url = database.url().replace("postgres@", &format!("{role}@"));
    let without_migrations = || PostgresStore::options().without_migrations().open(pool(&url));
    assert!(matches!(without_migrations().await, Err(SchemaError::Behind { found: 0, .. })));

    for migration in PostgresStore::MIGRATIONS {
        database.sql(migration);
    }
    database.sql(&format!(
        "grant select on onceward_migrations to {role};
         grant select, insert, update, delete on onceward_records to {role}"
    ));
    let store = without_migrations().await.unwrap();
    pay(&store, 1).await;
    store.list(running()).await.unwrap();
    store.reap(1).await.unwrap();
    pay(&open(&url).await, 2).await;
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let (database, _store) = fresh().await;
    database.sql("insert into onceward_migrations (version) values (99)");
    for options in [PostgresStore::options(), PostgresStore::options().without_migrations()] {
        assert!(matches!(
            options.open(pool(&database.url())).await,
            Err(SchemaError::Newer { found: 99, .. })
        ));
    }
}

#[tokio::test]
async fn the_search_path_chooses_the_schema() {
    let (database, public) = fresh().await;
    database.sql("create schema payments");
    let payments = open(&format!("{}?options=-c%20search_path%3Dpayments", database.url())).await;
    pay(&public, 1).await;
    pay(&payments, 1).await;
    assert_eq!(database.sql("select count(*) from payments.onceward_records"), "1");
}
