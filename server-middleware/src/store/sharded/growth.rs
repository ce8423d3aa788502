//! Adding shards. The order of the writes is what lets a later run go on from any point:
//!
//! 1. The new databases record that the list is growing, and then the old ones, from shard 0 on. That freezes them.
//! 2. Records move.
//! 3. The databases record their final places, shard 0 last.

use onceward_storage::postgres::dedicated_connection;
use sqlx::{Executor, PgConnection, PgPool};

use super::options::listed;
use super::place::{Place, Stage, holds_records};
use super::{ShardError, ShardedOptions, transfer};
use crate::store::Namespace;
use crate::store::spread::part_of;

/// Shards have been added and the records have moved. Nodes are refused until [`finish`](Self::finish).
///
/// When sharding by scope, now is the time to move your own rows: see [`moves`](Self::moves).
#[derive(Debug)]
#[must_use = "nodes cannot start until `finish` has run"]
pub struct Growth {
    pools: Vec<PgPool>,
    first: Place,
    from: usize,
    moved: u64,
    /// Its open transaction keeps other runs waiting.
    _lock: PgConnection,
}

impl ShardedOptions {
    /// Grows the list to `pools`: the present shards in their order, and then new, empty databases. The database
    /// of a plain [`PostgresStore`](crate::store::PostgresStore) counts as a list of one.
    ///
    /// Stop the nodes first. If this is interrupted, call it again with the same list.
    pub async fn add_shards(self, pools: impl IntoIterator<Item = PgPool>) -> Result<Growth, ShardError> {
        let pools = listed(pools)?;
        let lock = lock(&pools[0]).await.map_err(ShardError::at(0))?;
        let mut places: Vec<_> =
            self.prepare_all(&pools).await?.into_iter().map(|(_, place)| place).collect();
        let recorded = match &places[0] {
            Some(place) => place.clone(),
            None => {
                let alone = Place::first(1, self.by, Stage::Ready);
                // A blank database ahead of shards is a mistake in the list, and not a plain store.
                if let Some((number, other)) = places.iter().enumerate().find(|(_, place)| place.is_some()) {
                    Place { shards: pools.len(), ..alone.at(number, Stage::Ready) }.expect(other.as_ref())?;
                }
                places[0].insert(alone.take(&pools[0], None).await?).clone()
            }
        };
        let from = if let Stage::Growing(from) = recorded.stage { from } else { recorded.shards };
        let first = Place { number: 0, shards: pools.len(), by: self.by, ..recorded };
        let mut growth = Growth { pools, first, from, moved: 0, _lock: lock };
        if from >= growth.pools.len() {
            let mut numbered = places.iter().enumerate();
            numbered.try_for_each(|(number, place)| {
                growth.first.at(number, Stage::Ready).expect(place.as_ref())
            })?;
            return Ok(growth);
        }
        growth.check(&places).await?;
        growth.freeze(&places).await?;
        for number in 0..from {
            growth.moved += transfer::drain(&growth.pools, number, self.by).await?;
        }
        Ok(growth)
    }
}

impl Growth {
    /// How many records this run moved.
    pub fn moved(&self) -> u64 {
        self.moved
    }

    /// When sharding by scope: the numbers of a scope's old and new shard, if they differ.
    ///
    /// Only onceward's records have moved. The tenant's own rows are still on the old shard, and after
    /// [`finish`](Self::finish) its atomic steps run on the new one.
    pub fn moves(&self, namespace: &Namespace, scope: &str) -> Option<(usize, usize)> {
        let prefix = self.first.by.scope_bytes(namespace, scope)?;
        Some((part_of(&prefix, self.from), part_of(&prefix, self.pools.len())))
            .filter(|(old, new)| old != new)
    }

    /// Lets nodes start with the new list. Nodes that have the old one can no longer claim the keys that moved.
    pub async fn finish(self) -> Result<(), ShardError> {
        for (number, pool) in self.pools.iter().enumerate().rev() {
            let ready = self.first.at(number, Stage::Ready);
            ready.expect(Some(&ready.take(pool, Some(&self.growing(number))).await?))?;
        }
        Ok(())
    }

    fn growing(&self, number: usize) -> Place {
        self.first.at(number, Stage::Growing(self.from))
    }

    /// Refuses a wrong list, or one in use, before anything is changed.
    async fn check(&self, places: &[Option<Place>]) -> Result<(), ShardError> {
        let begun = matches!(self.first.stage, Stage::Growing(_));
        for (number, (pool, place)) in self.pools.iter().zip(places).enumerate() {
            let failed = ShardError::at::<sqlx::Error>(number);
            let before = Place { shards: self.from, ..self.first.at(number, Stage::Ready) };
            if begun {
                if place.as_ref() != Some(&before) && *place != Some(self.first.at(number, Stage::Ready)) {
                    self.growing(number).expect(place.as_ref())?;
                }
            } else if number < self.from {
                before.expect(place.as_ref())?;
                let leases = "select exists (select from onceward_records where state = 0 and due > now())";
                if sqlx::query_scalar(leases).fetch_one(pool).await.map_err(failed)? {
                    return Err(ShardError::Busy(number));
                }
            } else {
                // A run that stopped before the freeze has left only a mark, which a corrected list may replace.
                let is_mark = |place: &&Place| {
                    place.list == self.first.list && place.stage == Stage::Growing(self.from)
                };
                if place.as_ref().is_some_and(|place| !is_mark(&place)) {
                    self.growing(number).expect(place.as_ref())?;
                }
                if holds_records(pool).await.map_err(failed)? {
                    return Err(ShardError::NotEmpty(number));
                }
            }
        }
        Ok(())
    }

    async fn freeze(&self, places: &[Option<Place>]) -> Result<(), ShardError> {
        for numbers in [self.from..self.pools.len(), 0..self.from] {
            let open = numbers.filter(|&number| places[number] != Some(self.first.at(number, Stage::Ready)));
            for number in open.clone() {
                self.growing(number).take(&self.pools[number], places[number].as_ref()).await?;
            }
            // Read back once all are written, which catches a database that is listed twice.
            for number in open {
                let recorded = Place::read(&self.pools[number]).await.map_err(ShardError::at(number))?;
                self.growing(number).expect(recorded.as_ref())?;
            }
        }
        Ok(())
    }
}

async fn lock(pool: &PgPool) -> sqlx::Result<PgConnection> {
    let mut connection = dedicated_connection(pool).await?;
    let sql = "begin isolation level read committed; set local idle_in_transaction_session_timeout = 0; \
               select pg_advisory_xact_lock(hashtext('onceward_add_shards'))";
    connection.execute(sql).await?;
    Ok(connection)
}
