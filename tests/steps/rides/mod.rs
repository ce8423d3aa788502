//! The `rides` example as real processes, on PostgreSQL, with the provider's ledger as the judge.

mod deploys;
mod incidents;
mod kills;
mod reaping;

use onceward_examples::provider::MockProvider;
use onceward_harness::{Database, Postgres, Process, example, until, until_some};
use onceward_server::PostgresStore;
use sqlx::PgPool;
use tokio::task::JoinHandle;

use crate::support::{ACCOUNT, Answer, Node};

/// What a test's servers share. A ride's key is its reference too.
struct City {
    database: Database,
    pool: PgPool,
    provider: MockProvider,
    provider_url: String,
    recovery: &'static str,
    /// On the same store, to look at records. It runs no worker.
    observer: Node,
}

impl City {
    async fn new(recovery: &'static str) -> Self {
        Self::on(Postgres::shared().database(), recovery).await
    }

    /// The provider deduplicates only if the step relies on it.
    async fn on(database: Database, recovery: &'static str) -> Self {
        let (pool, provider) =
            (PgPool::connect(&database.url()).await.unwrap(), MockProvider::new(recovery == "resend"));
        let observer = Node::with(PostgresStore::new(pool.clone()).await.unwrap(), |it| it.without_reaper());
        Self { provider_url: provider.serve().await.unwrap(), database, pool, provider, recovery, observer }
    }

    async fn server(&self, flags: &[&str]) -> Process {
        let (store, provider) = (self.database.url(), &self.provider_url);
        let usual = ["--store", &store, "--provider", provider, "--recovery", self.recovery];
        Process::serve(example("rides").args(usual).args(flags)).await
    }

    /// The charge ids on the ride's rows.
    async fn rows(&self, ride: &str) -> Vec<Option<String>> {
        let select = sqlx::query_scalar("select charge_id from rides where reference = $1");
        select.bind(ride).fetch_all(&self.pool).await.unwrap()
    }

    fn charges(&self, ride: &str) -> Vec<Option<String>> {
        self.provider.ledger().into_iter().filter(|it| it.reference == ride).map(|it| Some(it.id)).collect()
    }

    async fn assert_charged_once(&self, ride: &str) {
        assert_eq!(self.charges(ride).len(), 1, "the charges of {ride}");
        assert_eq!(self.rows(ride).await, self.charges(ride), "the rows of {ride}");
    }
}

fn order(ride: &str) -> String {
    format!(r#"{{"reference": "{ride}", "amount": 2000}}"#)
}

/// Gives `None` if no answer comes.
fn post(url: String, key: &str, body: String) -> JoinHandle<Option<Answer>> {
    static HTTP: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
    });
    let request = HTTP.post(url).bearer_auth(ACCOUNT).header("idempotency-key", key);
    let sent = request.header("content-type", "application/json").body(body).send();
    tokio::spawn(async { Some(Answer::read(sent.await.ok()?.into()).await) })
}

fn begin(server: &Process, ride: &str) -> JoinHandle<Option<Answer>> {
    post(server.url("/rides"), ride, order(ride))
}

/// Sends until the key is no longer in progress.
async fn book(server: &Process, ride: &str) -> Answer {
    until_some("an answer", async || begin(server, ride).await.unwrap().filter(|it| it.status != 409)).await
}

/// Sends until the answer is final, as a caller would.
async fn insist(server: &Process, ride: &str) -> Answer {
    until_some("a final answer", async || Some(book(server, ride).await).filter(|it| it.status != 503)).await
}

async fn logs(server: &Process, text: &str) {
    until(&format!("`{text}` in the log"), async || server.log().contains(text)).await;
}
