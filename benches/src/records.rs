//! Filling and weighing a store's tables.

use anyhow::Result;
use onceward_harness::Database;

use crate::load::{Keys, Requests};
use crate::server::Server;

/// The key of a copied record, as SQL, from its number `n`: what [`Keys::Known`] sends.
/// Such keys are as long as ULIDs, and ascend as they do.
pub const NUMBERED: &str = "lpad(n::text, 26, '0')";
/// A random key.
pub const UUID: &str = "gen_random_uuid()::text";

/// Brings an empty store to `count` finished records, by copying one real record for each scope.
pub async fn fill(server: &Server<'_>, requests: Requests, count: usize, key: &str) -> Result<()> {
    server.prime(Requests { keys: Keys::Known(1), ..requests }).await?;
    let database = server.database();
    let others = database.sql(
        "select string_agg(quote_ident(attname), ', ') from pg_attribute where attnum > 0 \
         and attrelid = 'onceward_records'::regclass and attname not in ('id', 'due')",
    );
    // An id ends with its key. Each record gets its own time, or the index on it would be unfairly small.
    database.sql(&format!(
        "create temporary table originals as table onceward_records; \
         insert into onceward_records (id, due, {others}) \
         select substr(id, 1, length(id) - 26) || convert_to({key}, 'utf8'), \
                due - interval '1 hour' + n * interval '1 microsecond', {others} \
         from generate_series(1, {}) n, lateral (select * from originals where n is not null offset 0) original",
        count / requests.scopes - 1
    ));
    database.sql("vacuum analyze");
    database.sql("checkpoint");
    Ok(())
}

/// The bytes of every table in a database, with their indexes.
pub fn stored_bytes(database: &Database) -> Result<f64> {
    Ok(database.sql("select sum(pg_total_relation_size(relid)) from pg_stat_user_tables").parse()?)
}
