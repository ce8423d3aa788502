//! Keys that name the thing being done.

use crate::rig::*;

on_both_stores!(an_entity_is_acted_on_once_and_only_not_done_frees_it);

fn refunds() -> Policy {
    let payment = |path: &str| Some(format!("payment-{}-refund", path.strip_prefix("/refund/")?));
    Policy::plain()
        .key(KeySource::entity(move |request, _| payment(request.uri.path())))
        .not_done([status(422)])
}

fn refund(payment: u32, amount: &'static str) -> Call {
    post(fastrand::u64(..).to_string()).to(&format!("/refund/{payment}")).json(amount)
}

async fn an_entity_is_acted_on_once_and_only_not_done_frees_it(site: Site) {
    let node = site.node();
    let app = node.app(refunds());
    app.send(refund(1, "-5").answered(status(422))).await.is("422 not-done");
    let corrected = app.send(refund(1, "5")).await.is("201 final");
    assert_eq!(corrected.header("idempotency-key"), Some("payment-1-refund"));
    app.send(refund(1, "5")).await.is("201 final replayed");
    app.send(refund(1, "-5")).await.is("422 key-reused");

    app.send(refund(2, "5").answered(status(500))).await.is("500 unknown");
    app.send(refund(2, "6")).await.is("422 key-reused");
    for key in ["payment-1-refund", "payment-2-refund"] {
        assert_eq!(node.find(key).await.unwrap().due, None);
    }
    app.send(post("k")).await.is("400 key-missing");
    app.send(post("k").to(&format!("/refund/{}", "9".repeat(255)))).await.is("400 key-invalid");
    assert_eq!(app.runs(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_entity_key_outlasts_any_retention_and_age() {
    let app = Site::memory().app(refunds().retention(SECOND));
    app.send(refund(1, "5").header("idempotency-age", "9999")).await.is("201 final");
    tokio::time::sleep(600 * SECOND).await;
    app.send(refund(1, "5")).await.is("201 final replayed");
}
