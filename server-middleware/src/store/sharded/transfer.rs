//! Moves records off a frozen shard. Each is committed on its new shard before it is deleted from the old one.

use std::collections::BTreeMap;

use sqlx::PgPool;

use super::place::begin_durable;
use super::{ShardBy, ShardError};
use crate::store::RecordId;

const CHUNK_BYTES: i64 = 8 << 20;
const NEXT: &str = "select id, length(head)::bigint + length(request) + length(history) + length(response) \
                    from onceward_records where id > $1 order by id limit 1000";
// As JSON, rows are copied by column name and whatever either server's date style.
const EXPORT: &str = "select coalesce(json_agg(r), '[]')::text from onceward_records r where id = any ($1)";
const IMPORT: &str = "insert into onceward_records \
                      select * from json_populate_recordset(null::onceward_records, $1::json) on conflict do nothing";

/// Moves the records of shard `source` that belong elsewhere, and says how many.
pub(super) async fn drain(pools: &[PgPool], source: usize, by: ShardBy) -> Result<u64, ShardError> {
    let (mut after, mut moved) = (Vec::new(), 0);
    loop {
        let next = sqlx::query_as(NEXT).bind(&after).fetch_all(&pools[source]);
        let rows: Vec<(Vec<u8>, i64)> = next.await.map_err(ShardError::at(source))?;
        if rows.is_empty() {
            return Ok(moved);
        }
        let (mut leaving, mut bytes) = (BTreeMap::<usize, Vec<Vec<u8>>>::new(), 0);
        for (id, size) in rows {
            let target = by.shard_of(&RecordId::from_bytes(id.clone()), pools.len());
            after.clone_from(&id);
            if target != source {
                leaving.entry(target).or_default().push(id);
                bytes += size;
            }
            if bytes >= CHUNK_BYTES {
                break;
            }
        }
        for (target, ids) in leaving {
            let export = sqlx::query_scalar(EXPORT).bind(&ids).fetch_one(&pools[source]);
            let records: String = export.await.map_err(ShardError::at(source))?;
            import(&pools[target], &records).await.map_err(ShardError::at(target))?;
            let delete = sqlx::query("delete from onceward_records where id = any ($1)").bind(&ids);
            moved += delete.execute(&pools[source]).await.map_err(ShardError::at(source))?.rows_affected();
        }
    }
}

async fn import(pool: &PgPool, records: &str) -> sqlx::Result<()> {
    let mut tx = begin_durable(pool).await?;
    sqlx::query(IMPORT).bind(records).execute(&mut *tx).await?;
    tx.commit().await
}
