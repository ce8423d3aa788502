mod format;
mod growth;
mod outage;
mod places;
mod routing;
mod steps;

use onceward_harness::{Database, Postgres};
use onceward_server::store::{ShardBy, ShardError, ShardedStore};
use sqlx::PgPool;

use crate::records::assert_says;

fn databases<const N: usize>() -> [Database; N] {
    [(); N].map(|()| Postgres::shared().database())
}

fn pool(database: &Database) -> PgPool {
    PgPool::connect_lazy(&database.url()).unwrap()
}

async fn open<'a>(
    list: impl IntoIterator<Item = &'a Database>,
    by: ShardBy,
) -> Result<ShardedStore, ShardError> {
    ShardedStore::new(list.into_iter().map(pool), by).await
}

fn records_in(database: &Database) -> usize {
    database.sql("select count(*) from onceward_records").parse().unwrap()
}
