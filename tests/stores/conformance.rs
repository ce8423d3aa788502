//! The stores pass the suite, and stores with a flaw do not.

use onceward_harness::{Postgres, seed};
use onceward_server::store::{
    Claim, Claimed, Guard, MemoryStore, Page, Query, Record, RecordId, Selection, Store, StoreError, Tally,
    Update, async_trait,
};
use onceward_server::test_kit::conformance;

use crate::postgres::open;

#[tokio::test(flavor = "multi_thread")]
async fn memory_conforms() {
    conformance::run_seeded(MemoryStore::new(), seed()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_conforms_while_another_node_shares_it() {
    let url = Postgres::shared().database().url();
    let node =
        async |seed| tokio::spawn(conformance::run_seeded(open(&url).await, seed)).await.unwrap().unwrap();
    let seed = seed();
    tokio::join!(node(seed), node(!seed));
}

#[derive(PartialEq)]
enum Flaw {
    ReadsThenClaims,
    IgnoresTheToken,
    IgnoresRestarts,
    GivesOnePage,
}

struct Flawed(MemoryStore, Flaw);

#[async_trait]
impl Store for Flawed {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        if self.1 != Flaw::ReadsThenClaims {
            return self.0.claim(claim).await;
        }
        if let Some(record) = self.0.read(&claim.id).await? {
            return Ok(Claimed::Held(record));
        }
        tokio::task::yield_now().await;
        Ok(match self.0.claim(claim).await? {
            Claimed::Held(record) => Claimed::Won(record.now),
            won => won,
        })
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.0.read(id).await
    }

    async fn update(&self, mut update: Update) -> Result<bool, StoreError> {
        if self.1 == Flaw::IgnoresTheToken
            && let Some(record) = self.0.read(&update.id).await?
        {
            let (Guard::Token(token) | Guard::Running(token) | Guard::Unchanged(token, _)) =
                &mut update.guard;
            *token = record.token;
        }
        if let Some(transition) = &mut update.transition {
            transition.restart &= self.1 != Flaw::IgnoresRestarts;
        }
        self.0.update(update).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        let page = self.0.list(query).await?;
        Ok(Page { next: page.next.filter(|_| self.1 != Flaw::GivesOnePage), ..page })
    }

    async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        self.0.count(selection).await
    }

    async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        self.0.reap(limit).await
    }
}

#[tokio::test]
async fn a_flawed_store_is_told_the_rule_that_it_breaks() {
    for (flaw, rule) in [
        (Flaw::ReadsThenClaims, "one_of_racing_claims_wins"),
        (Flaw::IgnoresTheToken, "the_token_fences_every_write"),
        (Flaw::IgnoresRestarts, "random_histories_agree_with_a_model"),
        (Flaw::GivesOnePage, "pages_give_every_match_once"),
    ] {
        let report = conformance::run_seeded(Flawed(MemoryStore::new(), flaw), seed()).await.expect_err(rule);
        assert!(report.to_string().contains(rule), "{report}");
    }
}
