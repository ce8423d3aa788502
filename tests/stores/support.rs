use onceward_server::store::PostgresStore;
use sqlx::PgPool;

pub(crate) fn pool(url: &str) -> PgPool {
    PgPool::connect_lazy(url).unwrap()
}

pub(crate) async fn open(url: &str) -> PostgresStore {
    PostgresStore::new(pool(url)).await.unwrap()
}
