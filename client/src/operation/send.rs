//! A call from start to end: freeze, journal, attempt, record.

use std::pin::{Pin, pin};
use std::time::SystemTime;

use tokio::time::Instant;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::OperationId;
use super::book::Slot;
use super::life::{Start, Turn, Wish};
use crate::client::Shared;
use crate::journal::State;
use crate::request::{Draft, Prepared, Volatile};
use crate::retry::{Call, History, Stopped, Transport};
use crate::{Cause, Error, Failure, Response};

impl Shared {
    pub(crate) async fn send(&self, draft: Draft, transport: impl Transport) -> Result<Response, Error> {
        let span = self.span();
        span.record("method", draft.request.method().as_str());
        let call = async {
            let Prepared { request, volatile, name, own_key } = draft.freeze(self).await?;
            if request.method.is_safe() {
                let mut call =
                    Call::new(self, transport, &request, &volatile, None, History::new(SystemTime::now()));
                return call.run().await.map(|(response, _)| response).or_else(|stopped| match *stopped {
                    Stopped { cause: Cause::Answered(_), last_response: Some(response), .. } => Ok(response),
                    Stopped { cause, .. } => Err(Error::NoAnswer(cause)),
                });
            }
            let wish = Wish::new(request, own_key);
            let slot = self.book.slot(name.map_or_else(|| (&wish.key).into(), OperationId::Name));
            let start = slot.start(wish).await?;
            self.drive(&slot, start, &volatile, transport, &span).await
        };
        self.observe(&span, pin!(call)).await
    }

    /// The span holds no URL, header or body: any of them can hold a secret.
    pub(super) fn span(&self) -> Span {
        let api = &*self.telemetry.api;
        tracing::info_span!(
            "onceward.call",
            api,
            method = Empty,
            operation = Empty,
            key = Empty,
            result = Empty
        )
    }

    /// Takes the call pinned, and rare paths are boxed, since every future around it would keep room for a copy.
    pub(super) async fn observe(
        &self,
        span: &Span,
        call: Pin<&mut impl Future<Output = Result<Response, Error>>>,
    ) -> Result<Response, Error> {
        let started = Instant::now();
        let result = call.instrument(span.clone()).await;
        span.in_scope(|| self.telemetry.call(span, &result, started.elapsed()));
        result
    }

    pub(super) async fn drive(
        &self,
        slot: &Slot<'_>,
        start: Start,
        volatile: &Volatile,
        transport: impl Transport,
        span: &Span,
    ) -> Result<Response, Error> {
        span.record("operation", slot.id.name());
        let turn = match start {
            Start::Finished(response) => return Ok(response),
            Start::Send(turn) => turn,
        };
        span.record("key", turn.entry.key.as_str());
        let ran = Call::new(self, transport, &turn.request, volatile, Some(&turn.entry.key), turn.history)
            .run()
            .await;
        let (response, attempts) = match ran {
            Ok(answered) => answered,
            Err(stopped) => return Box::pin(self.give_up(slot, turn, *stopped)).await,
        };
        let cause = match slot.finish(&turn, &response).await {
            Ok(true) => return Ok(response),
            Ok(false) => Cause::TakenUp,
            // The API keeps no record of a refusal, so `resume` could yet be let through.
            Err(error) if response.refused => Cause::Journal(error),
            // The entry stays unfinished, and a later resend under its key gets the same answer.
            Err(error) => {
                self.telemetry.journal_failed(&error);
                return Ok(response);
            }
        };
        let stopped = Stopped { in_doubt: true, attempts, cause, last_response: Some(response) };
        Box::pin(self.give_up(slot, turn, stopped)).await
    }

    async fn give_up(&self, slot: &Slot<'_>, turn: Turn, stopped: Stopped) -> Result<Response, Error> {
        let Stopped { in_doubt, attempts, cause, last_response } = stopped;
        let (id, key) = (slot.id.clone(), turn.entry.key.clone());
        let mut failure = Box::new(Failure { id, key, attempts, last_response, cause });
        if !in_doubt {
            match slot.release(&turn).await {
                Ok(()) if matches!(failure.cause, Cause::KeyReused) => {
                    return Err(Error::KeyReused(failure.key));
                }
                Ok(()) => return Err(Error::NotDone(failure)),
                Err(cause) => failure.cause = cause,
            }
        }
        if let Cause::Journal(error) = &failure.cause {
            self.telemetry.journal_failed(error);
        } else if slot.id.name().is_some()
            && let Ok(Some(entry)) = slot.get().await
            && (entry.state, &entry.key) == (State::Finished, &failure.key)
            && let Ok(finished_by_another_call) = slot.result(&entry)
        {
            return Ok(finished_by_another_call);
        }
        Err(Error::Unknown(failure))
    }
}
