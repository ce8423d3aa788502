//! What to do with the entries that a crash or an outage left.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use http::Method;
use onceward_protocol::Key;
use reqwest::Url;

use super::OperationId;
use super::book::Races;
use crate::journal::{Phase, State};
use crate::request::{Frozen, Volatile};
use crate::task::apart;
use crate::{Client, Error, JournalError, Response};

/// An operation without a final answer. It may be in flight, here or in another process.
#[derive(Clone)]
#[non_exhaustive]
pub struct Pending {
    /// Its name, or its key if it has none.
    pub id: OperationId,
    /// The key under which the API knows it.
    pub key: Key,
    /// When it was first sent, or `None` if it is staged and has not been.
    pub first_sent: Option<SystemTime>,
    /// The request's method.
    pub method: Method,
    /// The request's URL, less any credential in its query.
    pub url: Url,
    /// The request's body.
    pub body: Bytes,
}

/// What came of sending one entry again.
#[derive(Debug)]
#[non_exhaustive]
pub struct Resumed {
    /// The entry as it was found.
    pub entry: Pending,
    /// A final response, or [`Error::Unknown`]. Never *not done*: the entry may have been sent before.
    pub result: Result<Response, Error>,
}

/// What a person found out about an operation whose outcome was unknown.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "made once, by hand")]
pub enum Resolution {
    /// It happened. A repeat of its name returns this response.
    Done(Response),
    /// It did not happen, and no attempt can still arrive. Its name is free again.
    NotDone,
}

/// Entries, read a page at a time. An entry that cannot be read is an error, and the rest still follow.
#[must_use = "nothing happens until `next` is awaited"]
pub struct Entries<T>(BoxStream<'static, Result<T, JournalError>>);

impl<T> Entries<T> {
    /// The next item, or `None` at the end. This type is also a [`Stream`].
    pub async fn next(&mut self) -> Option<Result<T, JournalError>> {
        self.0.next().await
    }
}

impl Client {
    /// Lists this API's and account's unfinished operations.
    pub fn pending(&self) -> Entries<Pending> {
        self.each_pending(1, |_, entry| async { Some(entry) })
    }

    /// Sends every unfinished operation again under its key, at most `concurrency` at a time (0 counts as 1).
    ///
    /// Entries past the retry horizon are not sent, and come back as unknown.
    ///
    /// ```no_run
    /// # async fn at_start(client: onceward_client::Client) -> Result<(), onceward_client::Error> {
    /// let mut resumed = client.resume(16);
    /// while let Some(next) = resumed.next().await {
    ///     let next = next?;
    ///     println!("{}: {:?}", next.entry.id, next.result);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn resume(&self, concurrency: usize) -> Entries<Resumed> {
        self.each_pending(concurrency.max(1), |Client(client), entry| async move {
            let (slot, span) = (client.book.slot(entry.id.clone()), client.span());
            let start = slot.restart(State::TakenUp).await.transpose()?;
            span.record("method", entry.method.as_str());
            let volatile = Volatile::of(&client);
            let call = async { client.drive(&slot, start?, &volatile, &client.http, &span).await };
            Some(Resumed { result: client.observe(&span, std::pin::pin!(call)).await, entry })
        })
    }

    /// Closes an unfinished operation by hand, once you have learnt its outcome from the API's owner.
    ///
    /// `id` is its name, its key if it has no name, or the id in a [`Pending`] or a [`Failure`](crate::Failure).
    pub async fn resolve(&self, id: impl Into<OperationId>, resolution: Resolution) -> Result<(), Error> {
        let (slot, mut races) = (self.0.book.slot(id.into()), Races::default());
        while let Some(entry) = slot.get().await?.filter(|it| it.state.phase() == Phase::Unfinished) {
            let closed = match &resolution {
                Resolution::Done(response) if slot.id.name().is_some() => {
                    // A person's word settles what a bare refusal could not.
                    let response = Response { refused: false, ..response.clone() };
                    slot.closed(&entry.key, &slot.read(&entry)?, &response)
                }
                _ => None,
            };
            if slot.swap(Some(&entry), closed).await? {
                let done = matches!(resolution, Resolution::Done(_));
                tracing::info!(key = %entry.key, done, "resolved {} by hand", slot.id);
                return Ok(());
            }
            races.lost().await?;
        }
        Err(Error::NotPending(slot.id))
    }

    fn each_pending<T, F>(&self, concurrency: usize, then: fn(Client, Pending) -> F) -> Entries<T>
    where
        T: Send + 'static,
        F: Future<Output = Option<T>> + Send + 'static,
    {
        let client = self.clone();
        let items = self.0.book.ids(Phase::Unfinished).map(move |id| {
            let client = client.clone();
            apart(async move {
                let read = async { client.read_pending(id?).await }.await;
                let read = read.inspect_err(|error| client.0.telemetry.journal_failed(error));
                let Some(entry) = read? else { return Ok(None) };
                Ok(then(client, entry).await)
            })
        });
        Entries(items.buffer_unordered(concurrency).filter_map(|item| async { item.transpose() }).boxed())
    }

    async fn read_pending(&self, id: OperationId) -> Result<Option<Pending>, JournalError> {
        let slot = self.0.book.slot(id);
        let Some(entry) = slot.get().await?.filter(|it| it.state.phase() == Phase::Unfinished) else {
            return Ok(None);
        };
        let Frozen { method, url, body, .. } = slot.read(&entry)?;
        let first_sent = (entry.state != State::Staged).then_some(entry.time);
        Ok(Some(Pending { id: slot.id, key: entry.key, first_sent, method, url, body }))
    }
}

impl<T> Stream for Entries<T> {
    type Item = Result<T, JournalError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Entries<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries").finish_non_exhaustive()
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending")
            .field("id", &self.id)
            .field("key", &self.key)
            .field("first_sent", &self.first_sent)
            .finish_non_exhaustive()
    }
}
