//! The `reqwest-middleware` adapter runs the client's own logic.

use futures_util::future::BoxFuture;
use http::Extensions;
use onceward_client::{Error, Key, OperationId};
use reqwest_middleware::Next;

use crate::support::*;

type Answer<'a> = BoxFuture<'a, reqwest_middleware::Result<reqwest::Response>>;

fn stamp<'a>(mut request: reqwest::Request, extensions: &'a mut Extensions, next: Next<'a>) -> Answer<'a> {
    let attempt = extensions.get_or_insert(0_u32);
    *attempt += 1;
    request.headers_mut().insert("x-attempt", (*attempt).into());
    next.run(request, extensions)
}

#[tokio::test]
async fn a_named_request_is_retried_under_one_key_and_then_kept() {
    let api = Api::start([lost(), created()]).await;
    let (http, url) = (api.client().with_middleware().with(stamp).build(), api.url() + "/charges");
    for _ in 0..2 {
        let request = http.post(&url).body(CHARGE).with_extension(OperationId::from("invoice"));
        let response = request.send().await.unwrap();
        assert_eq!(response.url().as_str(), url);
        assert_eq!(response.extensions().get::<Key>().unwrap().as_str(), api.seen()[0].key());
        assert_eq!(response.text().await.unwrap(), RECEIPT);
    }
    api.saw_one_operation(2);
    assert_eq!(api.seen()[1].header("x-attempt"), Some("2"));
}

#[tokio::test]
async fn an_unknown_outcome_downcasts_and_can_be_resumed() {
    let api = Api::start([reply(302, "location: /elsewhere", ""), created()]).await;
    let client = api.client();
    let request = client.with_middleware().build().post(api.url()).with_extension(Key::new("mine").unwrap());
    let Err(reqwest_middleware::Error::Middleware(error)) = request.send().await else { panic!("no error") };
    assert_matches!(error.downcast(), Ok(Error::Unknown(failure)) if failure.key().as_str() == "mine");
    resume_one(&client).await.unwrap();
    api.saw_one_operation(2);
}
