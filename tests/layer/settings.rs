//! A bad setting is an error when the layer is built, and names the setting.

use http::header::{AUTHORIZATION, COOKIE, HOST};
use onceward_server::{Idempotency, InvalidSetting, MemoryStore};

use crate::rig::*;

#[track_caller]
fn names<T: std::fmt::Debug>(setting: &str, result: Result<T, InvalidSetting>) {
    let error = result.unwrap_err();
    assert_eq!(error.setting(), setting);
    assert!(error.to_string().contains(&format!("`{setting}`")));
}

fn builder() -> onceward_server::Builder {
    Idempotency::builder(MemoryStore::new(), scope())
}

#[test]
fn a_bad_setting_of_the_service() {
    names("namespace", builder().namespace(" ").build());
    names("lease", builder().lease(Duration::from_millis(49)).build());
    for bad in [Duration::ZERO, Duration::MAX] {
        names("lease", builder().lease(bad).build());
        names("run_limit", builder().run_limit(bad).build());
        names("store_timeout", builder().store_timeout(bad).build());
        names("reaper_interval", builder().reaper_interval(bad).build());
        names("reminder_interval", builder().reminder_interval(bad).build());
    }
}

#[test]
fn a_bad_setting_of_a_route() {
    let (idempotency, plain) = (builder().build().unwrap(), Policy::plain);
    for (setting, policy) in [
        ("retention", plain().retention(Duration::ZERO)),
        ("retention", plain().retention(Duration::MAX)),
        ("retry_window", Policy::resumable().retry_window(Duration::ZERO)),
        ("wait_for_result", plain().wait_for_result(HOUR + SECOND)),
        ("max_request_bytes", plain().max_request_bytes(0)),
        ("max_request_bytes", plain().max_request_bytes((256 << 20) + 1)),
        ("max_response_bytes", plain().max_response_bytes(usize::MAX)),
        ("keep_headers", plain().keep_headers([COOKIE])),
        ("fingerprint_headers", plain().fingerprint_headers([AUTHORIZATION])),
        ("fingerprint_headers", plain().fingerprint_headers([HOST]).fingerprint_with(|_, _| [])),
        ("not_done", plain().not_done([StatusCode::ACCEPTED])),
        ("key", plain().key(KeySource::query(""))),
    ] {
        names(setting, idempotency.layer_with(policy.clone()));
        names(setting, idempotency.layer().route(Method::POST, "/", policy));
    }
}

#[test]
fn a_bad_override() {
    let layer =
        builder().build().unwrap().layer().route(Method::POST, "/taken/{id}", Policy::plain()).unwrap();
    names("route", layer.clone().route(Method::GET, "/charges", Policy::plain()));
    for path in ["charges", "/charges/:id", "/charges/*rest", "/charges/{id", "/taken/{other}"] {
        names("route", layer.clone().route(Method::POST, path, Policy::plain()));
    }
}

#[tokio::test]
async fn the_longest_settings_work_on_both_stores() {
    let century = 100 * 365 * 24 * HOUR;
    for site in [Site::memory(), Site::postgres().await] {
        let node = site.node_with(|it| {
            it.lease(century).run_limit(century).store_timeout(century).reaper_interval(century)
        });
        let app = node.app(Policy::resumable().retention(century).retry_window(century));
        app.send(post("k").answered(status(500))).await.is("500 pending");
        app.send(post("k")).await.is("201 final");
        app.send(post("k")).await.is("201 final replayed");
    }
}
