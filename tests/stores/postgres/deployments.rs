//! Other versions, TLS and poolers.

use onceward_harness::{Database, PgBouncer, Postgres, Scratch, output, program};
use onceward_server::store::{PostgresStore, Store};

use super::{open, plans, pool, running, sessions, works};
use crate::support::pay;

/// sqlx sends this parameter when it connects.
const SQLX: &str = "ignore_startup_parameters = extra_float_digits";

async fn version(major: u32) {
    let binaries = program(&format!("postgres-{major}")).with_file_name("");
    let cluster = Postgres::builder().binaries(binaries).start();
    assert_eq!(cluster.sql("select current_setting('server_version_num')::int / 10000"), major.to_string());
    works(&cluster.url()).await;
    plans::stay_cheap(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL 15"]
async fn version_15() {
    version(15).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL 18"]
async fn version_18() {
    version(18).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs openssl, and the `tls` feature"]
async fn every_connection_verifies_the_servers_certificate() {
    let scratch = Scratch::new();
    let path = |file: &str| scratch.path().join(file).display().to_string();
    for name in ["server", "stranger"] {
        let request = format!(
            "req -x509 -nodes -days 2 -newkey rsa:2048 -keyout {name}.key -out {name}.crt -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        output(scratch.command(program("openssl")).args(request.split(' ')));
    }
    let settings = Postgres::builder().setting("ssl", "on").setting("ssl_cert_file", &path("server.crt"));
    let cluster = settings.setting("ssl_key_file", &path("server.key")).start();
    let database = cluster.database();
    let trusting = |file| format!("{}?sslmode=verify-full&sslrootcert={}", database.url(), path(file));

    let _store = works(&trusting("server.crt")).await;
    assert!(sessions(&database, "true") > 0);
    assert_eq!(sessions(&database, "pid in (select pid from pg_stat_ssl where not ssl)"), 0);
    let error = PostgresStore::new(pool(&trusting("stranger.crt"))).await.unwrap_err();
    assert!(format!("{error:?}").contains("InvalidCertificate"), "{error:?}");
}

async fn behind_pgbouncer(settings: &[&str]) -> (Database, PgBouncer, String) {
    let database = Postgres::shared().database();
    let pooler = PgBouncer::start(Postgres::shared(), settings).await;
    let url = database.url_at(pooler.port());
    (database, pooler, url)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PgBouncer"]
async fn pgbouncer_in_session_mode() {
    let (_database, _pooler, url) =
        behind_pgbouncer(&[SQLX, "pool_mode = session", "default_pool_size = 40"]).await;
    works(&url).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PgBouncer"]
async fn pgbouncer_in_transaction_mode_wiping_the_session_after_every_transaction() {
    for isolation in ["read committed", "serializable"] {
        let settings = [
            SQLX,
            "pool_mode = transaction",
            "max_prepared_statements = 100",
            "default_pool_size = 3",
            "server_round_robin = 1",
            "server_reset_query_always = 1",
            "server_reset_query = reset all; discard temp; select pg_advisory_unlock_all(); unlisten *",
        ];
        let (database, _pooler, url) = behind_pgbouncer(&settings).await;
        database.sql(&format!(
            "alter database {} set default_transaction_isolation = '{isolation}'",
            database.name()
        ));
        works(&url).await;
    }
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn the_next_client_of_a_pooled_session_finds_it_as_it_was() {
    let settings =
        [SQLX, "pool_mode = transaction", "max_prepared_statements = 100", "default_pool_size = 1"];
    let (database, _pooler, url) = behind_pgbouncer(&settings).await;
    database.sql(&format!("alter database {} set synchronous_commit = off", database.name()));
    let neighbour = pool(&url);
    let session = async || -> (i32, String, i64, i64) {
        let state = "select pg_backend_pid(),
            (select string_agg(name || '=' || setting, ' ' order by name) from pg_settings where name not like 'plpgsql.%'),
            (select count(*) from pg_locks where pid = pg_backend_pid() and locktype = 'advisory'),
            (select count(*) from pg_class where relpersistence = 't')";
        sqlx::query_as(state).fetch_one(&neighbour).await.unwrap()
    };
    let before = session().await;
    let store = open(&url).await;
    pay(&store, 1).await;
    store.list(running()).await.unwrap();
    store.reap(1).await.unwrap();
    assert_eq!(session().await, before);
}
