//! A worker for a job queue in PostgreSQL. The queue delivers at least once, and each invoice is charged once.
//!
//! ```sh
//! cargo run --example provider -- --port 9090 &
//! cargo run --example jobs -- --database "$DATABASE_URL" --provider http://127.0.0.1:9090 &
//! psql "$DATABASE_URL" -c "insert into jobs (event, amount) values ('evt_1', 5), ('evt_1', 5)"
//! psql "$DATABASE_URL" -c "select * from payments"
//! ```

use std::time::Duration;

use clap::Parser;
use onceward_examples::provider::{Charge, Order, ProviderClient};
use onceward_examples::server;
use onceward_server::{Idempotency, Message, Operation, PostgresStore, Scope, StepError, Verdict};
use sqlx::{PgPool, query, query_as, query_scalar};
use tower::BoxError;

// No table has a unique event: the consumer is all that stands between a duplicate and a second invoice.
const SCHEMA: &str = "
    select pg_advisory_xact_lock(hashtext('jobs'));
    create table if not exists jobs (
        id bigserial primary key, event text not null, amount bigint not null,
        due timestamptz not null default now(), dead_letter text
    );
    create table if not exists invoices (id bigserial primary key, event text not null, amount bigint not null);
    create table if not exists payments (invoice bigint not null, charge text not null)";

/// Hides the next job from other workers for a while. If this one dies, the job comes back.
const TAKE: &str = "
    update jobs set due = now() + $1
    where id = (select id from jobs where due <= now() and dead_letter is null order by id limit 1 for update skip locked)
    returning id, event, amount";

#[derive(Parser)]
#[command(about = "A worker that charges each invoice once")]
struct Options {
    /// A postgres:// URL
    #[arg(long)]
    database: String,
    /// The payment provider's URL
    #[arg(long)]
    provider: String,
    /// How long a dead worker keeps its job
    #[arg(long, default_value_t = 30_000)]
    lease_ms: u64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    server::log_to_stderr();
    let (pool, lease) = (PgPool::connect(&options.database).await?, Duration::from_millis(options.lease_ms));
    sqlx::raw_sql(SCHEMA).execute(&pool).await?;
    let store = PostgresStore::new(pool.clone()).await?;
    let consumer = Idempotency::builder(store, Scope::global()).lease(lease).build()?.consumer();
    let provider = ProviderClient::new(&options.provider)?;

    loop {
        let job: Option<(i64, String, i64)> = query_as(TAKE).bind(lease).fetch_optional(&pool).await?;
        let Some((id, event, amount)) = job else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let message = Message::new("billing", &event).payload(&amount.to_be_bytes());
        let (provider, order) = (provider.clone(), Order { reference: event, amount });
        let answer = match consumer.handle(message, move |op| bill(op, provider, order)).await {
            Verdict::Acknowledge { .. } => query("delete from jobs where id = $1").bind(id),
            Verdict::Redeliver(wait) => {
                let sql = "update jobs set due = now() + make_interval(secs => $2) where id = $1";
                query(sql).bind(id).bind(wait.as_secs_f64())
            }
            Verdict::DeadLetter(why) => {
                query("update jobs set dead_letter = $2 where id = $1").bind(id).bind(why.to_string())
            }
        };
        answer.execute(&pool).await?;
    }
}

async fn bill(op: Operation, provider: ProviderClient, order: Order) -> Result<(), StepError> {
    let mut op = op.postgres()?;
    let open = query_scalar("insert into invoices (event, amount) values ($1, $2) returning id");
    let open = open.bind(&order.reference).bind(order.amount);
    let invoice: i64 = op.atomic("invoiced", async |tx| open.fetch_one(tx).await).await?;
    let charge =
        op.foreign("charged").deduplicated(async |call| provider.charge(call.key(), &order).await).await?;
    // A decline is a result. As an error, it would be tried again.
    let Charge::Approved(charge) = charge else { return Ok(()) };
    let pay = query("insert into payments values ($1, $2)").bind(invoice).bind(charge);
    op.atomic("paid", async |tx| pay.execute(tx).await.map(drop)).await
}
