//! The `jobs` example, killed with `kill -9` while it handles duplicate and redelivered events.

use onceward_examples::provider::MockProvider;
use onceward_harness::{Database, Postgres, Process, example, seed, until};
use sqlx::{Connection, PgConnection};

struct Billing {
    database: Database,
    provider: MockProvider,
    workers: Vec<Process>,
}

impl Billing {
    async fn start(workers: usize) -> Self {
        let (database, provider) = (Postgres::shared().database(), MockProvider::new(true));
        let arguments = ["--database", &database.url(), "--provider", &provider.serve().await.unwrap()];
        let worker = |_| Process::spawn(example("jobs").args(arguments).args(["--lease-ms", "1000"]));
        let workers = (0..workers).map(worker).collect();
        until("the tables", async || database.try_sql("table payments").is_ok()).await;
        Self { database, provider, workers }
    }

    /// Each event is in the queue `copies` times, and its amount is its number.
    fn enqueue(&self, events: usize, copies: usize) {
        self.database.sql(&format!(
            "insert into jobs (event, amount)
             select 'evt_' || n, n from generate_series(1, {events}) n, generate_series(1, {copies}) order by n"
        ));
    }

    /// Holds the locks that `statement` takes until the connection is dropped.
    async fn lock(&self, statement: &'static str) -> PgConnection {
        let mut connection = PgConnection::connect(&self.database.url()).await.unwrap();
        for sql in ["begin", statement] {
            sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
        }
        connection
    }

    /// Kills the worker once its `statement` waits for a lock. That statement never runs.
    async fn kill_at(&mut self, statement: &str) {
        let waiting = format!(
            "from pg_stat_activity
             where datname = current_database() and wait_event_type = 'Lock' and query like '{statement}%'"
        );
        until(statement, async || self.database.sql(&format!("select count(*) {waiting}")) != "0").await;
        self.workers[0].kill();
        self.database.sql(&format!("select pg_terminate_backend(pid, 60000) {waiting}"));
    }

    fn counts(&self) -> String {
        let count = |table| format!("(select count(*) from {table})");
        self.database.sql(&format!("select {}", ["invoices", "payments", "jobs"].map(count).join(",")))
    }

    /// Waits for an empty queue, and compares the database with the provider's ledger.
    async fn each_took_effect_once(&self, events: usize) {
        let waiting = "select count(*) from jobs where dead_letter is null";
        until("an empty queue", async || self.database.sql(waiting) == "0").await;
        assert_eq!(self.counts(), format!("{events}|{events}|0"), "invoices, payments and dead letters");
        let mut ledger = self.provider.ledger();
        ledger.sort_by_key(|entry| entry.amount);
        assert!(ledger.iter().map(|entry| entry.amount).eq(1..=events as i64), "{ledger:?}");
        let charged: Vec<_> =
            ledger.iter().map(|entry| format!("{}|{}", entry.reference, entry.id)).collect();
        let paid = "select event, charge from invoices join payments on invoice = id order by amount";
        assert_eq!(self.database.sql(paid), charged.join("\n"));
    }

    async fn recovers(mut self, counts: &str, calls: usize) {
        assert_eq!(self.counts(), counts, "invoices, payments and jobs at the kill");
        self.workers[0].restart().await;
        self.each_took_effect_once(1).await;
        assert_eq!(self.provider.calls(), calls);
    }
}

/// Lets the provider's answer through, and kills the worker at a later statement.
async fn killed_after_the_charge(lock: &'static str, statement: &str) -> Billing {
    let mut billing = Billing::start(1).await;
    let mut hold = billing.provider.hold();
    billing.enqueue(1, 2);
    hold.charged().await;
    let _lock = billing.lock(lock).await;
    hold.release();
    billing.kill_at(statement).await;
    billing
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_inside_the_first_transaction() {
    let mut billing = Billing::start(1).await;
    let lock = billing.lock("lock invoices in share mode").await;
    billing.enqueue(1, 2);
    billing.kill_at("insert into invoices").await;
    drop(lock);
    billing.recovers("0|0|2", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_between_the_charge_and_its_answer() {
    let mut billing = Billing::start(1).await;
    let mut hold = billing.provider.hold();
    billing.enqueue(1, 2);
    hold.charged().await;
    billing.workers[0].kill();
    billing.recovers("1|0|2", 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_inside_the_last_transaction() {
    let billing = killed_after_the_charge("lock payments in share mode", "insert into payments").await;
    billing.recovers("1|0|2", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_before_the_acknowledgement_reaches_the_queue() {
    let billing = killed_after_the_charge("select from jobs for update", "delete from jobs").await;
    billing.recovers("1|1|2", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_workers_race_for_duplicates_and_are_killed_at_random() {
    const EVENTS: usize = 60;
    let (mut billing, mut random) = (Billing::start(3).await, fastrand::Rng::with_seed(seed()));
    billing.enqueue(EVENTS, 3);
    for charges in (1..EVENTS).step_by(5) {
        until("more charges", async || billing.provider.ledger().len() >= charges).await;
        billing.workers[random.usize(..3)].restart().await;
    }
    billing.each_took_effect_once(EVENTS).await;

    // A broker that is restored from a backup delivers everything again.
    billing.enqueue(EVENTS, 1);
    billing.each_took_effect_once(EVENTS).await;
}
