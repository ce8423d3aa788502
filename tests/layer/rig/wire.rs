//! Requests over a real socket.

use super::Answer;

pub(crate) fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().no_gzip().build().unwrap()
}

pub(crate) async fn send(request: reqwest::RequestBuilder) -> Answer {
    Answer::read(http::Response::from(request.send().await.unwrap())).await
}
