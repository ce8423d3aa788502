use std::time::SystemTime;

use futures_util::stream;
use onceward_harness::{seed, until};
use onceward_server::reconcile::Drift::{self, *};
use onceward_server::reconcile::{Charge, Finding, Money, Payment, ReconcileError, Reconciliation};
use onceward_tests::shop::Fate::*;
use onceward_tests::shop::{PRICE, RETENTION, SCOPE, cents, run};

use crate::{HOUR, MARGIN, shop, so_far, stray, with_columns};

fn named(findings: &[Finding]) -> Vec<(&str, Drift)> {
    findings.iter().map(|finding| (finding.intent.as_deref().unwrap_or(""), finding.drift)).collect()
}

#[tokio::test(start_paused = true)]
async fn each_drift_is_found_in_any_order_and_by_either_column() {
    let shop = shop();
    for key in ["fine", "one-key", "two-keys#1", "two-keys#2", "missing", "cent", "euros"] {
        shop.order("/park", key, Approved).await;
    }
    shop.order("/park", "second-card#1", Declined).await;
    shop.order("/park", "second-card#2", Approved).await;
    shop.order("/park", "declined", Declined).await;
    let mut report = shop.report();
    let declined = shop.record("declined").await.steps[0].derived_key.clone().unwrap();
    report[5].amount = cents(PRICE + 1);
    report[6].amount = Money::new(PRICE, "EUR").unwrap();
    report.remove(4);
    let mut again = report[1].clone();
    again.id = "ch_again".into();
    report.extend([again, report[0].clone(), stray("ch_declined", "declined").with_key(declined)]);

    let reconciliation = shop.reconciliation().complete_for(so_far());
    for (key, intent) in [(true, true), (true, false), (false, true)] {
        fastrand::Rng::with_seed(seed()).shuffle(&mut report);
        let (summary, findings) = run(&reconciliation, with_columns(report.clone(), key, intent)).await;
        let expected = [
            ("cent", AmountDiffers),
            ("declined", ChargedWithNoRecord),
            ("euros", AmountDiffers),
            ("missing", RecordedWithNoCharge),
            ("one-key", ChargedTwice),
            ("two-keys", ChargedTwice),
        ];
        assert_eq!(named(&findings), expected, "key {key}, intent {intent}");
        assert_eq!((summary.agreed, summary.unproven, summary.is_clean()), (2, 0, false));
        assert_eq!(Drift::ALL.map(|kind| summary.drift(kind)), [2, 1, 1, 2]);
        assert_eq!((findings[5].charges.len(), findings[5].records.len()), (2, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn charges_from_outside_our_keys_are_found() {
    let shop = shop();
    shop.order("/park", "a", Approved).await;
    shop.order("/plain", "b", Approved).await;
    let outside = [stray("x1", " a "), stray("x2", "b"), stray("x3", "c"), stray("x4", ""), stray("x5", "")];
    let (_, findings) = run(&shop.reconciliation(), shop.report().into_iter().chain(outside)).await;
    let lone = ("", ChargedWithNoRecord);
    assert_eq!(
        named(&findings),
        [lone, lone, ("a", ChargedTwice), ("b", ChargedTwice), ("c", ChargedWithNoRecord)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_record_that_knows_only_its_key_takes_its_intent_from_the_report() {
    let shop = shop();
    shop.order("/park", "a", Approved).await;
    let by_key =
        Reconciliation::new(&shop.idempotency, |_| Ok([Payment::step("charge"), Payment::step("none")]));
    let ours = shop.report().remove(0);
    let ours = ours.clone().with_key(ours.key.unwrap().to_uppercase());
    let (summary, _) = run(&by_key, [ours.clone()]).await;
    assert!(summary.is_clean() && summary.agreed == 1, "{summary:?}");
    let (_, findings) = run(&by_key, [stray("x", "a"), ours]).await;
    assert_eq!((named(&findings), findings[0].records.len()), (vec![("a", ChargedTwice)], 1));
}

#[tokio::test(start_paused = true)]
async fn a_second_charge_is_found_though_the_report_has_only_one_of_them() {
    let shop = shop();
    shop.order("/park", "a#yesterday", Approved).await;
    shop.order("/park", "a#today", Approved).await;
    let (_, findings) = run(&shop.reconciliation(), shop.report().pop()).await;
    assert_eq!(named(&findings), [("a", ChargedTwice)]);
}

#[tokio::test(start_paused = true)]
async fn one_charge_with_two_amounts_is_not_two_charges() {
    let (shop, mut rows) = (shop(), [stray("x", "a"), stray("x", "a")]);
    shop.order("/plain", "a", Approved).await;
    rows[1].amount = cents(PRICE + 1);
    assert_eq!(named(&run(&shop.reconciliation(), rows).await.1), [("a", AmountDiffers)]);
}

#[tokio::test(start_paused = true)]
async fn work_in_flight_is_not_drift() {
    let shop = shop();
    shop.order("/resend", "charged", ReplyLost).await;
    shop.order("/resend", "not-charged", RequestLost).await;
    let (summary, _) = run(&shop.reconciliation().complete_for(so_far()), shop.report()).await;
    assert!(summary.is_clean() && summary.in_flight == 2, "{summary:?}");
}

#[tokio::test(start_paused = true)]
async fn a_charge_made_while_the_report_is_read_has_its_record() {
    let shop = shop();
    let late = stream::once(async {
        shop.order("/park", "late", Approved).await;
        shop.report().pop().ok_or("no charge")
    });
    let summary = shop.reconciliation().run(late, |finding| panic!("{finding}")).await.unwrap();
    assert_eq!(summary.agreed, 1);
}

#[tokio::test(start_paused = true)]
async fn a_reaped_record_is_not_drift() {
    let shop = shop();
    shop.order("/park", "old", Approved).await;
    tokio::time::advance(2 * RETENTION).await;
    until("the reaper", async || shop.idempotency.lookup(SCOPE, "old").await.unwrap().is_none()).await;
    shop.order("/park", "new", Approved).await;
    let mut recent = stray("x", "recent");
    recent.at += 2 * RETENTION;

    let (summary, findings) = run(&shop.reconciliation(), shop.report().into_iter().chain([recent])).await;
    assert_eq!((named(&findings), summary.unproven), (vec![("recent", ChargedWithNoRecord)], 1));
    let (_, findings) = run(&shop.reconciliation().retention(3 * RETENTION), shop.report()).await;
    assert_eq!(named(&findings), [("old", ChargedWithNoRecord)]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_row_proves_nothing_unless_the_report_covers_the_call() {
    let (began, shop) = (SystemTime::now(), shop());
    shop.order("/park", "step", Approved).await;
    shop.order("/plain", "plain", Approved).await;
    let (all, unsure) = (so_far(), shop.reconciliation());
    let ends_early = unsure.clone().complete_for(all.start..began + MARGIN / 2);
    let starts_late = unsure.clone().complete_for(began - MARGIN / 2..all.end);
    for reconciliation in [&unsure, &ends_early, &starts_late] {
        let (summary, _) = run(reconciliation, []).await;
        assert!(summary.is_clean() && summary.unproven == 2, "{reconciliation:?}: {summary:?}");
    }
    assert_eq!(run(&unsure.complete_for(all), []).await.0.drift(RecordedWithNoCharge), 2);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_described_makes_the_result_incomplete() {
    let shop = shop();
    shop.order("/park", "a", Approved).await;
    let failing = Reconciliation::new(&shop.idempotency, |_| Err::<[Payment; 0], _>("an old format".into()));
    let (summary, findings) = run(&failing, shop.report()).await;
    assert!(findings.is_empty() && !summary.is_clean() && summary.unproven == 1, "{summary:?}");
    assert_eq!(summary.gaps[0].to_string(), r#"record "shop" "a": an old format"#);
}

#[tokio::test(start_paused = true)]
async fn each_run_publishes_its_drift_and_whether_it_was_complete() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let gauges = || {
        let page = recorder.handle().render();
        ["charged-twice", "incomplete"].map(|kind| {
            let is_it =
                |line: &&str| line.starts_with("onceward_reconciliation_drift") && line.contains(kind);
            page.lines().find(is_it).unwrap().rsplit_once(' ').unwrap().1.to_owned()
        })
    };
    let shop = shop();
    shop.order("/park", "a", Approved).await;
    _ = run(&shop.reconciliation(), shop.report().into_iter().chain([stray("x", "a")])).await;
    assert_eq!(gauges(), ["1", "0"]);
    _ = run(&Reconciliation::new(&shop.idempotency, |_| Ok([Payment::request("")])), []).await;
    assert_eq!(gauges(), ["0", "1"]);
}

#[tokio::test(start_paused = true)]
async fn bad_rows_and_periods_are_refused() {
    let reconciliation = shop().reconciliation();
    let refusal = async |reconciliation: &Reconciliation, row: Result<Charge, &'static str>| {
        reconciliation.run(stream::iter([Ok(stray("x", "a")), row]), drop).await.unwrap_err()
    };
    for row in [Err("cut off"), Ok(stray(" ", "a")), Ok(stray("y", &"a".repeat(1025)))] {
        assert!(matches!(refusal(&reconciliation, row).await, ReconcileError::Row { row: 2, .. }));
    }
    let now = SystemTime::now();
    for period in [now..now + HOUR, now..now - HOUR] {
        let error = refusal(&reconciliation.clone().complete_for(period), Ok(stray("y", "b"))).await;
        assert!(error.to_string().contains("complete_for"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_can_be_spawned() {
    let reconciliation = shop().reconciliation();
    let (summary, _) =
        tokio::spawn(async move { run(&reconciliation, vec![stray("x", "a")]).await }).await.unwrap();
    assert_eq!(summary.rows, 1);
}

#[tokio::test(start_paused = true)]
async fn a_providers_text_stays_text() {
    let intent = "a\n\"]\u{1b}[2J";
    let (_, findings) = run(&shop().reconciliation(), [stray("x\ny", intent)]).await;
    assert_eq!(named(&findings), [(intent, ChargedWithNoRecord)]);
    assert!(!findings[0].to_string().contains(char::is_control));
}
