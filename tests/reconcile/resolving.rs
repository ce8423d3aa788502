use std::time::SystemTime;

use futures_util::FutureExt;
use http::Response;
use onceward_server::reconcile::{Charge, Drift, Payment, Proof, Reconciliation};
use onceward_server::{Inspection, Note, Resolution, State};
use onceward_tests::shop::Fate::*;
use onceward_tests::shop::{Shop, cents, run};

use crate::{HOUR, MARGIN, shop, so_far, stray, with_columns};

fn as_proven(proof: Proof<'_>) -> Option<Resolution> {
    Some(match (proof.charge, proof.step) {
        (Some(charge), Some(step)) => Resolution::step_done(step, &charge.id).unwrap(),
        (Some(charge), None) => Resolution::Done(Response::new(format!("{:?}", charge.id).into())),
        (None, _) => Resolution::NotDone,
    })
}

fn resolving(shop: &Shop) -> Reconciliation {
    shop.reconciliation().complete_for(so_far()).resolve_with(as_proven)
}

#[track_caller]
fn assert_left<T: std::fmt::Debug>(record: Inspection, summary: T) {
    assert!(matches!(record.state, State::Parked | State::Unknown), "{record:?}: {summary:?}");
}

#[tokio::test(start_paused = true)]
async fn what_the_report_proves_is_resolved_only_on_request_and_is_charged_once() {
    for (key, intent) in [(true, true), (true, false), (false, true)] {
        let shop = shop();
        let orders = [("charged", ReplyLost), ("not-charged", RequestLost)];
        for (order, fate) in orders {
            assert_eq!(shop.order("/park", order, fate).await.status(), 500);
        }
        let report = with_columns(shop.report(), key, intent);
        let (summary, _) = run(&shop.reconciliation().complete_for(so_far()), report.clone()).await;
        assert_eq!((summary.resolvable, summary.resolved, summary.is_clean()), (2, 0, true));
        assert_left(shop.record("charged").await, summary);

        assert_eq!(run(&resolving(&shop), report).await.0.resolved, 2);
        for ((order, fate), id) in orders.into_iter().zip([r#""ch_1""#, r#""ch_2""#]) {
            assert_eq!(shop.order("/park", order, fate).await.body(), id);
        }
        assert_eq!(run(&resolving(&shop), shop.report()).await.0.agreed, 2);
        let note = shop.record("charged").await.notes.pop();
        assert!(
            matches!(&note, Some(Note::Resolved { by, reason, .. }) if by == "reconciliation" && reason.contains("ch_1")),
            "{note:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_without_steps_is_given_its_whole_run_limit() {
    let shop = shop();
    shop.order("/plain", "charged", ReplyLost).await;
    shop.order("/plain", "not-charged", RequestLost).await;
    let (summary, _) = run(&resolving(&shop), shop.report()).await;
    assert_eq!((summary.resolved, summary.unproven), (1, 1));
    assert_eq!(shop.order("/plain", "charged", ReplyLost).await.body(), r#""ch_1""#);
    assert_left(shop.record("not-charged").await, summary);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_not_taken_as_not_done_before_its_deadline_is_covered() {
    let shop = Shop::new(onceward_server::MemoryStore::new(), MARGIN);
    shop.order("/park", "a", RequestLost).await;
    for reconciliation in [shop.reconciliation().resolve_with(as_proven), resolving(&shop)] {
        let (summary, _) = run(&reconciliation, []).await;
        assert_eq!(summary.unproven, 1);
        assert_left(shop.record("a").await, summary);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_that_could_be_the_call_keeps_it_in_doubt() {
    let shop = shop();
    shop.order("/park", "a", ReplyLost).await;
    let by_key = Reconciliation::new(&shop.idempotency, |_| Ok([Payment::step("charge")]));
    let by_key = by_key.complete_for(so_far()).resolve_with(as_proven);
    for (reconciliation, intent) in [(by_key, true), (resolving(&shop), false)] {
        let (summary, _) = run(&reconciliation, with_columns(shop.report(), false, intent)).await;
        assert_left(shop.record("a").await, summary);
    }
}

#[tokio::test(start_paused = true)]
async fn a_charge_that_may_be_anothers_or_is_wrong_resolves_nothing() {
    let shop = shop();
    shop.order("/park", "a", ReplyLost).await;
    let changed = |change: fn(&mut Charge)| {
        let mut report = with_columns(shop.report(), false, true);
        report.iter_mut().for_each(change);
        report
    };
    for report in [
        changed(|charge| charge.amount = cents(1)),
        changed(|charge| charge.at = SystemTime::now() - HOUR / 2),
        changed(|charge| charge.key = Some("another key".into())),
        [shop.report(), vec![stray("x", "a")]].concat(),
    ] {
        let (summary, _) = run(&resolving(&shop), report).await;
        assert_left(shop.record("a").await, summary);
    }

    shop.order("/park", "a#2", RequestLost).await;
    let (summary, _) = run(&resolving(&shop), changed(|_| ())).await;
    assert_eq!((summary.resolved, summary.unproven), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lost_call_is_not_made_again_if_another_key_has_paid() {
    let shop = shop();
    shop.order("/park", "a#1", RequestLost).await;
    shop.order("/park", "a#2", Approved).await;
    for report in [shop.report(), Vec::new()] {
        let (summary, _) = run(&resolving(&shop), report).await;
        assert_eq!(summary.drift(Drift::ChargedTwice), 0);
        assert_left(shop.record("a#1").await, summary);
    }
}

#[tokio::test(start_paused = true)]
async fn not_done_is_refused_where_the_report_does_not_prove_all_of_it() {
    let shop = shop();
    shop.order("/park", "charged", ReplyLost).await;
    shop.order("/pair", "two-calls", RequestLost).await;
    let careless = resolving(&shop).resolve_with(|_| Some(Resolution::NotDone));
    let (summary, _) = run(&careless, shop.report()).await;
    assert_eq!((summary.resolvable, summary.resolved), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn an_unread_record_keeps_the_others_in_doubt() {
    let shop = shop();
    shop.order("/park", "a#1", RequestLost).await;
    shop.order("/resend", "a#2", RequestLost).await;
    let partial = Reconciliation::new(&shop.idempotency, |record| match &*record.key {
        "a#1" => Ok([Payment::step("charge").with_intent("a")]),
        _ => Err("unreadable".into()),
    });
    let (summary, _) = run(&partial.complete_for(so_far()).resolve_with(as_proven), []).await;
    assert_left(shop.record("a#1").await, summary);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_changed_since_it_was_judged_is_left_alone() {
    let shop = shop();
    shop.order("/park", "a", RequestLost).await;
    let idempotency = shop.idempotency.clone();
    // A person releases the record right after it is read, so its next call may leave at any moment.
    let racing = Reconciliation::new(&shop.idempotency, move |record| {
        idempotency
            .resolve(record, Resolution::NotDone, "on-call", "asked the provider")
            .now_or_never()
            .unwrap()?;
        Ok([Payment::step("charge")])
    });
    let decide = |_: Proof<'_>| panic!("the proof is about an earlier call");
    let (summary, _) = run(&racing.complete_for(so_far()).resolve_with(decide), []).await;
    assert_eq!((summary.resolvable, summary.resolved), (1, 0));
    assert_eq!(shop.record("a").await.notes.len(), 2);
}
