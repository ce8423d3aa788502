//! Credits each payment on a Kafka topic once, through duplicates, rebalances and crashes.
//!
//! ```sh
//! cargo run --manifest-path examples/kafka/Cargo.toml -- --brokers localhost:9092 --database "$DATABASE_URL"
//! ```
//!
//! It reads `{"id": "evt_1", "account": "acct_1", "amount": 5}` from the topic `payments`, and copies what it cannot
//! handle to `payments.dead`. An offset is committed only once its event is acknowledged or copied there.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use onceward_server::{Idempotency, Message, Operation, PostgresStore, Scope, StepError, Verdict};
use rdkafka::consumer::{CommitMode, Consumer as _, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Header};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use serde::Deserialize;
use sqlx::PgPool;

const TOPIC: &str = "payments";
const DEAD_LETTERS: &str = "payments.dead";
const TIMEOUT: Duration = Duration::from_secs(30);
const SCHEMA: &str = "
    select pg_advisory_xact_lock(hashtext('credits'));
    create table if not exists credits (account text not null, amount bigint not null)";

#[derive(Parser)]
#[command(about = "Credits each payment on a Kafka topic once")]
struct Options {
    /// HOST:PORT, or several joined by commas
    #[arg(long)]
    brokers: String,
    /// A postgres:// URL
    #[arg(long)]
    database: String,
    /// How long a dead consumer keeps its partitions and its event
    #[arg(long, default_value_t = 30_000)]
    lease_ms: u64,
}

#[derive(Deserialize)]
struct Payment {
    id: String,
    account: String,
    amount: i64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let pool = PgPool::connect(&options.database).await?;
    sqlx::raw_sql(SCHEMA).execute(&pool).await?;
    let idempotency = Idempotency::builder(PostgresStore::new(pool).await?, Scope::global());
    let idempotency = idempotency.lease(Duration::from_millis(options.lease_ms)).build()?;
    // An event that keeps failing holds up its partition until its window ends.
    let consumer = idempotency.consumer().retry_window(Duration::from_hours(1))?;

    let mut config = ClientConfig::new();
    let producer: FutureProducer = config.set("bootstrap.servers", options.brokers).create()?;
    let kafka: StreamConsumer = config
        .set("group.id", "credits")
        .set("auto.offset.reset", "earliest")
        .set("session.timeout.ms", options.lease_ms.to_string())
        // Left on, it commits what `recv` has given, whether or not that was handled.
        .set("enable.auto.commit", "false")
        .create()?;
    let kafka = Arc::new(kafka);
    kafka.subscribe(&[TOPIC])?;

    loop {
        let record = match kafka.recv().await {
            Ok(record) => record,
            Err(error @ KafkaError::MessageConsumption(_)) => {
                eprintln!("librdkafka will try again: {error}");
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let payload = record.payload().unwrap_or_default();
        match serde_json::from_slice::<Payment>(payload) {
            Ok(payment) => {
                let message = Message::new(TOPIC, &payment.id).json(payload);
                match consumer.handle(message, |op| credit(op, payment)).await {
                    Verdict::Acknowledge { .. } => {}
                    Verdict::DeadLetter(why) => set_aside(&producer, &record, why).await?,
                    Verdict::Redeliver(wait) => {
                        rewind(&kafka, &record, wait)?;
                        continue;
                    }
                }
            }
            Err(why) => set_aside(&producer, &record, why).await?,
        }
        // A commit that is lost costs a redelivery, which is harmless.
        kafka.commit_message(&record, CommitMode::Async)?;
    }
}

async fn credit(op: Operation, payment: Payment) -> Result<(), StepError> {
    let insert =
        sqlx::query("insert into credits values ($1, $2)").bind(payment.account).bind(payment.amount);
    op.postgres()?.atomic("credited", async |tx| insert.execute(tx).await.map(drop)).await
}

/// A commit covers every earlier offset, so nothing later in the partition may be handled first. Sleeping instead
/// would stop the other partitions, and in time cost the consumer its place in the group.
fn rewind(kafka: &Arc<StreamConsumer>, record: &BorrowedMessage<'_>, wait: Duration) -> KafkaResult<()> {
    let mut partition = TopicPartitionList::new();
    partition.add_partition(record.topic(), record.partition());
    kafka.pause(&partition)?;
    kafka.seek(record.topic(), record.partition(), Offset::Offset(record.offset()), TIMEOUT)?;
    let kafka = kafka.clone();
    tokio::spawn(async move {
        tokio::time::sleep(wait).await;
        // By now the partition may be another consumer's.
        _ = kafka.resume(&partition);
    });
    Ok(())
}

/// Waits until the broker has the copy.
async fn set_aside(
    producer: &FutureProducer,
    record: &BorrowedMessage<'_>,
    why: impl ToString,
) -> KafkaResult<()> {
    let headers = record.headers().map(BorrowedHeaders::detach).unwrap_or_default();
    let headers = headers.insert(Header { key: "dead-letter", value: Some(&why.to_string()) });
    let copy =
        FutureRecord { key: record.key(), payload: record.payload(), ..FutureRecord::to(DEAD_LETTERS) };
    producer.send(copy.headers(headers), TIMEOUT).await.map(drop).map_err(|(error, _)| error)
}
