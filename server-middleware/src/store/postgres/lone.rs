//! A batch of one claim, or of one response to store. Unpacking arrays would double what it costs the database.

use sqlx::{PgConnection, Row};

use super::batch::{Answer, Call, record};
use super::timestamp::{PgTime, delay};
use crate::store::{Claim, Due, Guard, Transition, Update};

/// Gives `None`, having written nothing, if the call has to go as a batch after all.
pub(super) async fn run(connection: &mut PgConnection, call: &Call) -> sqlx::Result<Option<Answer>> {
    match call {
        Call::Claim(one) => claim(connection, one).await.map(Some),
        Call::Update(Update {
            id,
            guard: Guard::Token(if_token),
            transition: Some(Transition { state, token, due: Due::In(due), wake: None, restart: false }),
            head: None,
            request: Some(request),
            history: None,
            response: Some(response),
        }) if request.is_empty() => {
            let settle = sqlx::query_scalar("select onceward_settle($1, $2, $3, $4, $5, $6)")
                .bind(id.as_bytes())
                .bind(if_token.0.cast_signed())
                .bind(*state as i16)
                .bind(token.0.cast_signed())
                .bind(delay(*due))
                .bind(&response[..]);
            let settled: Vec<bool> = settle.fetch_all(connection).await?;
            Ok((settled == [true]).then_some(Answer::Updated(true)))
        }
        _ => Ok(None),
    }
}

async fn claim(connection: &mut PgConnection, claim: &Claim) -> sqlx::Result<Answer> {
    let query = sqlx::query("select * from onceward_claim($1, $2, $3, $4, $5)")
        .bind(claim.id.as_bytes())
        .bind(claim.token.0.cast_signed())
        .bind(delay(claim.lease))
        .bind(&claim.head[..])
        .bind(&claim.request[..]);
    // The row comes before the commit, so only the end of the whole answer proves anything.
    let row = query.fetch_all(connection).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
    Ok(match (row.try_get_unchecked::<Option<i16>, _>(0)?, row.try_get_unchecked(10)?) {
        (Some(_), _) => Answer::Found(Some(record(&row, 0)?)),
        (None, Some(PgTime(now))) => Answer::Won(now),
        (None, None) => Answer::Again,
    })
}
