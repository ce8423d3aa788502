//! The example as a real process, on PostgreSQL and librdkafka's mock cluster.

use std::process::Command;
use std::time::Duration;

use onceward_harness::{Database, Postgres, Process, until};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const PATIENCE: Duration = Duration::from_secs(120);

struct Setup {
    consumer: Process,
    database: Database,
    producer: FutureProducer,
    /// Reads the group's offsets and the dead letters, and never joins the group.
    observer: StreamConsumer,
    cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Setup {
    async fn start() -> Self {
        let (cluster, database) = (MockCluster::new(1).unwrap(), Postgres::shared().database());
        cluster.create_topic("payments", 2, 1).unwrap();
        cluster.create_topic("payments.dead", 1, 1).unwrap();
        let (brokers, mut config) = (cluster.bootstrap_servers(), ClientConfig::new());
        let producer = config.set("bootstrap.servers", &brokers).create().unwrap();
        let observer = config.set("group.id", "credits").set("enable.auto.commit", "false").create().unwrap();
        let arguments = ["--brokers", &brokers, "--database", &database.url(), "--lease-ms", "6000"];
        let consumer =
            Process::spawn(Command::new(env!("CARGO_BIN_EXE_onceward-kafka-example")).args(arguments));
        until("the table", async || database.try_sql("table credits").is_ok()).await;
        Self { consumer, database, producer, observer, cluster }
    }

    async fn produce(&self, partition: i32, payload: &str) {
        let record = FutureRecord::<(), _>::to("payments").partition(partition).payload(payload);
        self.producer.send(record, PATIENCE).await.unwrap();
    }

    fn committed(&self, partition: i32) -> Offset {
        let mut list = TopicPartitionList::new();
        list.add_partition("payments", partition);
        self.observer.committed_offsets(list, PATIENCE).unwrap().elements()[0].offset()
    }

    async fn commits(&self, partition: i32, next: i64) {
        until("a commit", async || self.committed(partition) == Offset::Offset(next)).await;
    }

    fn credits(&self) -> String {
        self.database.sql("select string_agg(amount::text, ',' order by amount) from credits")
    }
}

fn payment(id: u32, amount: u32) -> String {
    format!(r#"{{"id": "evt_{id}", "account": "acct_1", "amount": {amount}}}"#)
}

#[tokio::test]
async fn no_offset_passes_an_event_that_is_not_acknowledged() {
    let mut setup = Setup::start().await;
    setup.database.sql("alter table credits add constraint closed check (amount <> 2)");
    for number in [1, 1, 2, 3, 2] {
        setup.produce(0, &payment(number, number)).await;
    }
    until("redeliveries", async || setup.consumer.log().matches("the handler failed").count() >= 3).await;
    setup.produce(1, &payment(4, 4)).await;
    setup.commits(1, 1).await;
    setup.commits(0, 2).await;
    assert_eq!(setup.credits(), "1,4");

    setup.consumer.kill();
    assert_eq!(setup.committed(0), Offset::Offset(2));
    setup.database.sql("alter table credits drop constraint closed");
    setup.consumer.restart().await;
    setup.commits(0, 5).await;
    assert_eq!(setup.credits(), "1,2,3,4");
}

#[tokio::test]
async fn events_whose_commits_were_lost_take_effect_once() {
    let mut setup = Setup::start().await;
    let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE; 100];
    setup.cluster.request_errors(RDKafkaApiKey::OffsetCommit, &refusals);
    for number in [1, 2, 3] {
        setup.produce(0, &payment(number, number)).await;
    }
    until("the credits", async || setup.credits() == "1,2,3").await;
    setup.consumer.kill();
    assert_eq!(setup.committed(0), Offset::Invalid);

    setup.cluster.clear_request_errors(RDKafkaApiKey::OffsetCommit);
    setup.produce(0, &payment(4, 4)).await;
    setup.consumer.restart().await;
    setup.commits(0, 4).await;
    assert_eq!(setup.credits(), "1,2,3,4");
}

#[tokio::test]
async fn what_cannot_be_handled_is_set_aside_with_its_reason() {
    let setup = Setup::start().await;
    for payload in [&payment(1, 1), &payment(1, 9), "{", &payment(2, 2)] {
        setup.produce(0, payload).await;
    }
    setup.commits(0, 4).await;
    assert_eq!(setup.credits(), "1,2");

    let mut dead = TopicPartitionList::new();
    dead.add_partition_offset("payments.dead", 0, Offset::Beginning).unwrap();
    setup.observer.assign(&dead).unwrap();
    for (payload, reason) in [(&*payment(1, 9), "the id was used for another payload"), ("{", "EOF")] {
        let letter = tokio::time::timeout(PATIENCE, setup.observer.recv()).await.unwrap().unwrap();
        assert_eq!(letter.payload(), Some(payload.as_bytes()));
        assert!(letter.headers().unwrap().get(0).value.unwrap().starts_with(reason.as_bytes()));
    }
}
