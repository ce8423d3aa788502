//! These need `valkey-server`, and are built only with the `redis` feature, as `tests/run --all` does.

mod cluster;
mod format;
mod replication;
mod server;
mod settings;

use onceward_harness::Valkey;
use onceward_server::store::RedisStore;

async fn open(server: &Valkey) -> RedisStore {
    RedisStore::new(server.url()).await.unwrap()
}

/// The names of the keys that a server holds, with what is not text replaced.
fn keys_on(server: &Valkey) -> String {
    server.run("keys *")
}
