use onceward_harness::{Valkey, until_some};
use onceward_server::store::{RedisSetupError, RedisStore, Store, StoreErrorKind};

use super::open;
use crate::records::{HOUR, assert_says, claim, fill, id};

#[tokio::test]
async fn an_unsafe_setting_is_refused_by_name_unless_its_risk_is_accepted() {
    let settings = [
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
        ("maxmemory-policy", "volatile-ttl", "noeviction"),
        ("appendonly", "no", "yes"),
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
    ];
    for (setting, found, needed) in settings {
        let server = Valkey::with(&[&format!("--{setting}"), found]);
        let mut options = [RedisStore::options().allow_eviction(), RedisStore::options().allow_lost_claims()];
        options.rotate_left(usize::from(setting != "maxmemory-policy"));
        let [accepting, other] = options;
        for refusing in [RedisStore::options(), other] {
            let words = format!("set `{setting} {needed}` (it is `{found}`)");
            assert_says(refusing.open([server.url()]).await.unwrap_err(), &words);
        }
        fill(&accepting.open([server.url()]).await.unwrap(), 0..10, HOUR).await;
    }
}

#[tokio::test]
async fn a_setting_that_changes_later_stops_claims_until_it_is_put_right() {
    let server = Valkey::start();
    let store = open(&server).await;
    fill(&store, 0..10, HOUR).await;
    server.run("config set maxmemory-policy allkeys-lfu");
    let error = until_some("a refusal", async || store.claim(claim(&id(0))).await.err()).await;
    assert_eq!(error.kind(), StoreErrorKind::Refused);
    assert_says(error, "maxmemory-policy");
    server.run("config set maxmemory-policy noeviction");
    fill(&store, 10..20, HOUR).await;
}

#[tokio::test]
async fn hidden_settings_need_the_opt_out_and_errors_hold_no_password() {
    let server = Valkey::start();
    server.run("acl setuser app on >hunter2 ~onceward:* +@all -config");
    let url = format!("redis://app:hunter2@{}/3", server.address());
    let error = RedisStore::new(&*url).await.unwrap_err();
    assert!(
        matches!(error, RedisSetupError::Unverifiable { .. }) && !format!("{error:?}").contains("hunter2")
    );
    fill(&RedisStore::options().allow_lost_claims().open([url]).await.unwrap(), 0..10, HOUR).await;
    assert!(server.info("db3").starts_with("keys=12,"));
}

#[tokio::test]
async fn addresses_must_name_one_server_or_one_cluster() {
    let server = Valkey::start();
    assert_says(
        RedisStore::options().open([server.url(), server.url()]).await.unwrap_err(),
        "not part of a cluster",
    );
    assert_says(RedisStore::options().open([""; 0]).await.unwrap_err(), "at least one");
}
