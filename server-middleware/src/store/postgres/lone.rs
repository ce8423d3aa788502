//! A batch of one claim, or of one update. Unpacking arrays would double what it costs the database.

use sqlx::{PgConnection, Row};

use super::batch::{Answer, Call, record};
use super::timestamp::{PgTime, delay};
use crate::store::{Claim, Due, Guard, HistoryChange, Transition, Update};

/// Gives `None`, having written nothing, if the call has to go as a batch after all.
pub(super) async fn run(connection: &mut PgConnection, call: &Call) -> sqlx::Result<Option<Answer>> {
    match call {
        Call::Claim(one) => claim(connection, one).await.map(Some),
        Call::Update(one) => update(connection, one).await,
        Call::Read(_) => Ok(None),
    }
}

/// Takes what an owner writes while all goes well: a renewal, a step's event, or its response.
async fn update(connection: &mut PgConnection, update: &Update) -> sqlx::Result<Option<Answer>> {
    let Update {
        id,
        guard: guard @ (Guard::Token(_) | Guard::Running(_)),
        transition,
        head: None,
        request,
        history: history @ (None | Some(HistoryChange::Append(_))),
        response,
    } = update
    else {
        return Ok(None);
    };
    let (state, token, due) = match *transition {
        None => (None, None, None),
        Some(Transition { state, token, due: Due::In(due), wake: None, restart: false }) => {
            (Some(state as i16), Some(token.0.cast_signed()), Some(delay(due)))
        }
        Some(_) => return Ok(None),
    };
    let query = sqlx::query_scalar("select onceward_update($1, $2, $3, $4, $5, $6, $7, $8, $9)")
        .bind(id.as_bytes())
        .bind(guard.token().0.cast_signed())
        .bind(matches!(guard, Guard::Running(_)))
        .bind(state)
        .bind(token)
        .bind(due)
        .bind(request.as_deref())
        .bind(history.as_ref().map(|change| &change.bytes()[..]))
        .bind(response.as_deref());
    let updated: Vec<bool> = query.fetch_all(connection).await?;
    Ok((updated == [true]).then_some(Answer::Updated(true)))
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
