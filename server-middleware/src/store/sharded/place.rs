//! The row in which each database records its place in the list.

use std::fmt;

use onceward_storage::postgres::DURABLE_COMMIT;
use sqlx::{PgConnection, PgExecutor, PgPool, Postgres, Transaction};

use super::{ShardBy, ShardError};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) list: String,
    pub(super) number: usize,
    pub(super) shards: usize,
    pub(super) by: ShardBy,
    pub(super) stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// On shard 0 only: the others may still be blank. Later, a blank one is a database that has been swapped in.
    Forming,
    Ready,
    /// Records are leaving the first so many shards.
    Growing(usize),
}

impl Place {
    /// The first place of a new list.
    pub(super) fn first(shards: usize, by: ShardBy, stage: Stage) -> Self {
        Self { list: format!("{:016x}", rand::random::<u64>()), number: 0, shards, by, stage }
    }

    pub(super) fn at(&self, number: usize, stage: Stage) -> Self {
        Self { number, stage, ..self.clone() }
    }

    pub(super) async fn read(database: impl PgExecutor<'_>) -> sqlx::Result<Option<Self>> {
        let sql = "select list, number, shards, by_scope, stage = 'forming', grown_from from onceward_shard";
        let row: Option<(String, i32, i32, bool, bool, Option<i32>)> =
            sqlx::query_as(sql).fetch_optional(database).await?;
        Ok(row.map(|(list, number, shards, by_scope, forming, grown_from)| Self {
            list,
            number: number as usize,
            shards: shards as usize,
            by: if by_scope { ShardBy::Scope } else { ShardBy::Key },
            stage: match grown_from {
                Some(from) => Stage::Growing(from as usize),
                None if forming => Stage::Forming,
                None => Stage::Ready,
            },
        }))
    }

    /// Records this place if the database still records `before`. Gives what it records afterwards.
    pub(super) async fn take(&self, pool: &PgPool, before: Option<&Self>) -> Result<Self, ShardError> {
        let failed = ShardError::at::<sqlx::Error>(self.number);
        let mut tx = begin_durable(pool).await.map_err(&failed)?;
        sqlx::query("lock table onceward_shard in exclusive mode")
            .execute(&mut *tx)
            .await
            .map_err(&failed)?;
        if let Some(other) = Self::read(&mut *tx).await.map_err(&failed)?.filter(|now| Some(now) != before) {
            return Ok(other);
        }
        self.write(&mut tx).await.map_err(&failed)?;
        // Asked under the lock that the write took, so that no record slips in.
        if before.is_none() && self.shards > 1 && holds_records(&mut *tx).await.map_err(&failed)? {
            return Err(ShardError::NotEmpty(self.number));
        }
        tx.commit().await.map_err(&failed)?;
        Ok(self.clone())
    }

    async fn write(&self, tx: &mut PgConnection) -> sqlx::Result<()> {
        let (stage, grown_from) = match self.stage {
            Stage::Forming => ("forming", None),
            Stage::Ready => ("ready", None),
            Stage::Growing(from) => ("growing", Some(from as i32)),
        };
        let call = sqlx::query("select onceward_take_place($1, $2, $3, $4, $5, $6)").bind(&self.list);
        let call = call.bind(self.number as i32).bind(self.shards as i32).bind(self.by == ShardBy::Scope);
        call.bind(stage).bind(grown_from).execute(tx).await.map(drop)
    }

    /// Refuses a database that records anything but this place.
    pub(super) fn expect(&self, recorded: Option<&Self>) -> Result<(), ShardError> {
        let recorded = match recorded {
            Some(place) if place == self => return Ok(()),
            Some(place) if place.list != self.list => format!("{place} in another list"),
            Some(Self { stage: Stage::Growing(_), shards, .. }) if self.stage == Stage::Ready => {
                return Err(ShardError::Growing(*shards));
            }
            Some(place) => place.to_string(),
            None => "not a shard".to_owned(),
        };
        Err(ShardError::Misplaced { listed: self.to_string(), recorded })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = if self.by == ShardBy::Scope { "scope" } else { "key" };
        write!(f, "shard {} of {} by {by}", self.number, self.shards)
    }
}

pub(super) async fn holds_records(database: impl PgExecutor<'_>) -> sqlx::Result<bool> {
    sqlx::query_scalar("select exists (select from onceward_records)").fetch_one(database).await
}

pub(super) async fn begin_durable(pool: &PgPool) -> sqlx::Result<Transaction<'static, Postgres>> {
    let mut tx = pool.begin_with("begin isolation level read committed").await?;
    sqlx::query(DURABLE_COMMIT).execute(&mut *tx).await?;
    Ok(tx)
}
