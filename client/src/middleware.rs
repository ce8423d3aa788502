use async_trait::async_trait;
use http::Extensions;
use onceward_protocol::Key;
use reqwest::ResponseBuilderExt;
use reqwest_middleware::{ClientBuilder, Middleware, Next};

use crate::request::Draft;
use crate::retry::Transport;
use crate::{Cause, Client, OperationId};

impl Client {
    /// Starts a `reqwest-middleware` client whose outermost middleware is this client.
    ///
    /// It is built on this client's connections, because an ordinary reqwest client would follow redirects
    /// out of our sight. Middleware that you add runs once for each attempt, and must not retry.
    /// [`resume`](Self::resume) does not pass through it, so set credentials on this client.
    ///
    /// Name an operation, or give its key, with an [`OperationId`] extension. Errors arrive as
    /// `Error::Middleware`, and downcast to [`Error`](crate::Error).
    ///
    /// ```no_run
    /// # use onceward_client::{Client, OperationId};
    /// # async fn pay(client: Client) -> reqwest_middleware::Result<()> {
    /// let http = client.with_middleware().build();
    /// let name = OperationId::from("invoice-42");
    /// let response = http.post("https://api.example.com/charges").with_extension(name).send().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn with_middleware(&self) -> ClientBuilder {
        ClientBuilder::new(self.0.http.clone()).with(Adapter(self.clone()))
    }
}

struct Adapter(Client);

#[async_trait]
impl Middleware for Adapter {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let mut origin = http::Response::builder().url(request.url().clone());
        let mut draft = Draft { request, name: None, key: extensions.get::<Key>().cloned() };
        match extensions.get::<OperationId>().cloned() {
            Some(OperationId::Name(name)) => draft.name = Some(name),
            Some(OperationId::Key(key)) => draft.key = Some(key),
            None => {}
        }
        let sent = self.0.0.send(draft, Chain { next, extensions }).await;
        let mut response = http::Response::from(sent.map_err(reqwest_middleware::Error::middleware)?);
        response.extensions_mut().extend(origin.extensions_mut().map(std::mem::take).unwrap_or_default());
        Ok(response.into())
    }
}

struct Chain<'a> {
    next: Next<'a>,
    extensions: &'a mut Extensions,
}

impl Transport for Chain<'_> {
    async fn exchange(&mut self, request: reqwest::Request) -> Result<reqwest::Response, Cause> {
        self.next.clone().run(request, self.extensions).await.map_err(|error| match error {
            reqwest_middleware::Error::Reqwest(error) => Cause::of(error),
            // A middleware may have failed after the request left.
            reqwest_middleware::Error::Middleware(error) => Cause::Lost(error.into()),
        })
    }
}
