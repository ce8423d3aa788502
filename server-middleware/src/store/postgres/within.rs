//! The write that commits together with a user's own.

use sqlx::PgConnection;

use super::PostgresStore;
use super::timestamp::{PgTime, delay};
use crate::store::{Due, Guard, HistoryChange, Transition, Update};

impl PostgresStore {
    /// Makes an owner's update inside a transaction, and makes its commit durable. Unless this gives `true`, the
    /// transaction must be rolled back.
    pub(crate) async fn update_within(tx: &mut PgConnection, update: Update) -> sqlx::Result<bool> {
        let Update {
            id,
            guard: guard @ (Guard::Token(_) | Guard::Running(_)),
            transition: Some(Transition { state, token, due, wake: None, restart: false }),
            head: None,
            request,
            history: history @ (None | Some(HistoryChange::Append(_))),
            response,
        } = update
        else {
            return Err(sqlx::Error::InvalidArgument("an atomic step only renews or finishes".into()));
        };
        let (due_at, due_in) = match due {
            Due::At(moment) => (Some(PgTime(moment)), None),
            Due::In(duration) => (None, Some(delay(duration))),
        };
        let passed = sqlx::query_scalar(include_str!("within.sql"))
            .bind(id.as_bytes())
            .bind(guard.token().0.cast_signed())
            .bind(matches!(guard, Guard::Running(_)))
            .bind(state as i16)
            .bind(token.0.cast_signed())
            .bind(due_at)
            .bind(due_in)
            .bind(request.as_deref())
            .bind(history.as_ref().map(|change| &change.bytes()[..]))
            .bind(response.as_deref())
            .fetch_optional(tx);
        Ok(passed.await?.unwrap_or(false))
    }
}
