use http::Method;
use serde_json::json;

use crate::service::{SECRET, Service, at};

#[tokio::test]
async fn every_route_asks_the_authorizer() {
    let service = Service::start().await;
    service.call("/park", "k").await;
    let reads = ["", "/api/overview", "/api/records", "/api/record"].map(|path| (Method::GET, path));
    for (method, path) in reads.into_iter().chain([(Method::POST, ""), (Method::POST, "/api/resolve")]) {
        let response =
            reqwest::Client::new().request(method, service.console(&at(path, "k"))).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.text().await.unwrap().as_str()),
            (401, ""),
            "{path}"
        );
    }
}

#[tokio::test]
async fn an_operator_may_only_look_by_default() {
    let service = Service::start().await;
    service.call("/park", "k").await;
    let request = service.resolution("reader", "k", json!({ "verdict": "not-done" })).await;
    assert_eq!(request.send().await.unwrap().status(), 403);
    assert_eq!(service.record("k").await["state"], "parked");
}

#[tokio::test]
async fn writes_from_other_sites_are_refused() {
    let service = Service::start().await;
    let own = service.origin.as_str();
    let longer = format!("{own}0");
    let cases: [(&[(&str, &str)], bool); 8] = [
        (&[("sec-fetch-site", "cross-site")], false),
        (&[("sec-fetch-site", "same-site"), ("origin", own)], false),
        (&[("origin", "https://other.example")], false),
        (&[("origin", "null")], false),
        (&[("origin", &longer)], false),
        (&[("origin", own)], true),
        // Behind a proxy that rewrites `Host`.
        (&[("sec-fetch-site", "same-origin"), ("origin", "https://ops.example")], true),
        (&[], true),
    ];
    for (number, (headers, allowed)) in cases.into_iter().enumerate() {
        let key = number.to_string();
        service.call("/park", &key).await;
        let request = service.resolution("resolver", &key, json!({ "verdict": "not-done" })).await;
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (status, state) = if allowed { (204, "not-done") } else { (403, "parked") };
        assert_eq!(request.send().await.unwrap().status(), status, "{headers:?}");
        assert_eq!(service.record(&key).await["state"], state, "{headers:?}");
    }
}

#[tokio::test]
async fn responses_and_outputs_are_hidden_unless_allowed() {
    let service = Service::start().await;
    service.call("/fail", "response").await;
    service.call("/steps", "output").await;
    let shows = async |who, path: &str| {
        let response = service.get(who, path).await.error_for_status().unwrap();
        assert_eq!(response.headers()["cache-control"], "no-store");
        response.text().await.unwrap().contains(SECRET)
    };
    for path in ["", "/api/record"].map(|path| [at(path, "response"), at(path, "output")]).as_flattened() {
        assert!(shows("reader", path).await, "{path}");
        assert!(!shows("resolver", path).await, "{path}");
    }
    for path in ["?state=parked", "?state=unknown", "/api/records?state=parked", "/api/records?state=unknown"]
    {
        assert!(!shows("resolver", path).await, "{path}");
    }
}
