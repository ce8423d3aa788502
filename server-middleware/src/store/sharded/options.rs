//! Starting a node: giving new databases their places, and checking those of the others.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use onceward_storage::postgres::Schema;
use sqlx::PgPool;
use tokio::time::timeout;

use super::place::{Place, Stage, holds_records};
use super::shard::Shard;
use super::{ShardBy, ShardError, ShardedStore};
use crate::store::{PostgresOptions, PostgresStore};

const SCHEMA: Schema = Schema { ledger: "onceward_shard_migrations", migrations: ShardedStore::MIGRATIONS };
/// How long a starting node waits for a shard before it goes on without it.
const PATIENCE: Duration = Duration::from_secs(5);

/// How a [`ShardedStore`] starts.
#[derive(Debug, Clone)]
pub struct ShardedOptions {
    pub(super) by: ShardBy,
    each: PostgresOptions,
    migrate: bool,
}

impl ShardedOptions {
    pub(super) fn new(by: ShardBy) -> Self {
        Self { by, each: PostgresStore::options(), migrate: true }
    }

    /// Opens every shard with these options.
    pub fn each(mut self, options: PostgresOptions) -> Self {
        self.each = options;
        self
    }

    /// Runs no DDL. Each database needs both stores' `MIGRATIONS`, and then a call of `onceward_take_place`.
    pub fn without_migrations(mut self) -> Self {
        self.migrate = false;
        self
    }

    /// Opens the store. The first start needs every shard; later ones go on without those that are down.
    pub async fn open(self, pools: impl IntoIterator<Item = PgPool>) -> Result<ShardedStore, ShardError> {
        let pools = listed(pools)?;
        let probes = pools.iter().enumerate().map(|(number, pool)| self.probe(number, pool));
        let mut found = join_all(probes).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut places = found.iter().flatten().map(|(_, place)| place.as_ref());
        if !places.any(|place| place.is_some()) || !found.iter().flatten().all(|(_, place)| is_formed(place))
        {
            found = self.form(&pools).await?.into_iter().map(Some).collect();
        }
        let model = self.model(found.iter().flatten().map(|(_, place)| place), pools.len());
        let shards = pools.into_iter().zip(found).enumerate().map(|(number, (pool, found))| {
            let place = model.at(number, Stage::Ready);
            let store = found.map(|(store, recorded)| place.expect(recorded.as_ref()).map(|()| store));
            Ok(Shard::new(pool, place, self.clone(), store.transpose()?))
        });
        Ok(ShardedStore { by: self.by, shards: shards.collect::<Result<_, ShardError>>()? })
    }

    /// The first place of the list that these databases should be part of.
    fn model<'a>(&self, places: impl Iterator<Item = &'a Option<Place>>, shards: usize) -> Place {
        let new = Place::first(shards, self.by, Stage::Forming);
        match places.flatten().next() {
            Some(known) => Place { list: known.list.clone(), ..new },
            None => new,
        }
    }

    async fn probe(&self, number: usize, pool: &PgPool) -> Result<Option<Prepared>, ShardError> {
        let reached = match timeout(PATIENCE, pool.acquire()).await {
            Ok(connection) => connection.map(drop),
            Err(_) => Err(sqlx::Error::PoolTimedOut),
        };
        match reached.map_err(ShardError::at(number)) {
            Ok(()) => self.prepare(number, pool).await.map(Some),
            Err(error) if error.is_outage() => {
                tracing::error!(?error, "starting without shard {number}: its keys fail until it is back");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Gives the databases of a new list their places, and leaves any other list as it is.
    ///
    /// Any number of nodes may do so at once, and one may go on where another died.
    async fn form(&self, pools: &[PgPool]) -> Result<Vec<Prepared>, ShardError> {
        let mut found = self.prepare_all(pools).await?;
        if !self.migrate {
            return Ok(found);
        }
        if found.iter().all(|(_, place)| place.is_none()) {
            for (number, pool) in pools.iter().enumerate().skip(1) {
                // Records that come with a place are those of a node that has formed the list meanwhile.
                if holds_records(pool).await.map_err(ShardError::at(number))?
                    && read(number, pool).await?.is_none()
                {
                    return Err(ShardError::NotEmpty(number));
                }
            }
            Place::first(pools.len(), self.by, Stage::Forming).take(&pools[0], None).await?;
        }
        let first = read(0, &pools[0]).await?;
        if let Some(first) = first.filter(|first| first.stage == Stage::Forming) {
            self.model([Some(first.clone())].iter(), pools.len()).expect(Some(&first))?;
            for (number, pool) in pools.iter().enumerate().skip(1) {
                let place = first.at(number, Stage::Ready);
                place.expect(Some(&place.take(pool, None).await?))?;
            }
            first.at(0, Stage::Ready).take(&pools[0], Some(&first)).await?;
        }
        for (number, (pool, (_, place))) in pools.iter().zip(&mut found).enumerate() {
            *place = read(number, pool).await?;
        }
        Ok(found)
    }

    pub(super) async fn prepare_all(&self, pools: &[PgPool]) -> Result<Vec<Prepared>, ShardError> {
        try_join_all(pools.iter().enumerate().map(|(number, pool)| self.prepare(number, pool))).await
    }

    pub(super) async fn prepare(&self, number: usize, pool: &PgPool) -> Result<Prepared, ShardError> {
        let each = if self.migrate { self.each.clone() } else { self.each.clone().without_migrations() };
        let store = each.open(pool.clone()).await.map_err(ShardError::at(number))?;
        let schema = if self.migrate { SCHEMA.migrate(pool).await } else { SCHEMA.verify(pool).await };
        schema.map_err(ShardError::at(number))?;
        Ok((store, read(number, pool).await?))
    }
}

/// A database's store, and the place that it records.
type Prepared = (PostgresStore, Option<Place>);

fn is_formed(place: &Option<Place>) -> bool {
    place.as_ref().is_some_and(|place| place.stage != Stage::Forming)
}

async fn read(number: usize, pool: &PgPool) -> Result<Option<Place>, ShardError> {
    Place::read(pool).await.map_err(ShardError::at(number))
}

pub(super) fn listed(pools: impl IntoIterator<Item = PgPool>) -> Result<Vec<PgPool>, ShardError> {
    let pools: Vec<_> = pools.into_iter().collect();
    if (1..=usize::from(u16::MAX)).contains(&pools.len()) {
        Ok(pools)
    } else {
        Err(ShardError::Length(pools.len()))
    }
}
