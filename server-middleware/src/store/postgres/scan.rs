//! The workers' statements, on a connection of their own so that they never hold up a batch.

use bytes::{Buf, Bytes};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Connection, PgPool, Postgres, QueryBuilder, Row};
use tokio::sync::Mutex;

use super::link::Link;
use super::timestamp::{PgTime, delay};
use crate::store::{Page, Query, RecordId, Selection, StoreError, Tally, Timestamp};

/// Statistics on a table that churns are often stale, and these statements are only ever fast on their indexes.
/// A lost delete is harmless, so its commit need not wait for a disk or a standby.
const BEGIN: &str = "begin isolation level read committed; set local enable_seqscan = off; \
    set local enable_bitmapscan = off; set local enable_sort = off; set local jit = off; \
    set local synchronous_commit = off; \
    set local statement_timeout = '60s'; set local idle_in_transaction_session_timeout = '5s'; \
    do $$ begin if current_setting('transaction_read_only')::boolean then \
    raise read_only_sql_transaction using message = 'this server is read-only'; end if; end $$";

pub(super) struct Scanner(Mutex<Link>);

impl Scanner {
    pub(super) fn new(pool: PgPool) -> Self {
        Self(Mutex::new(Link::new(pool)))
    }

    pub(super) async fn close(&self) {
        self.0.lock().await.close().await;
    }

    pub(super) async fn list(&self, query: Query) -> Result<Page, StoreError> {
        let (column, order) = match query.selection {
            Selection::Prefix(_) => ("due", "id"),
            Selection::Awake(..) => ("wake", "wake, id"),
            _ => ("due", "due, id"),
        };
        let mut sql = select(&format!("id, {column}"), &query.selection);
        if let Some(mut after) = query.after {
            let time = after.try_get_i64().map_err(|_| StoreError::malformed_cursor())?;
            sql.push(format_args!(" and ({order}) > ("));
            if order != "id" {
                sql.push_bind(PgTime(Timestamp(time))).push(", ");
            }
            sql.push_bind(&after[..]).push(")");
        }
        sql.push(format_args!(" order by {order} limit ")).push_bind(count(query.limit));

        let rows = self.fetch(sql.build()).await?;
        let mut page = Page::default();
        for row in rows {
            let (id, PgTime(time)): (&[u8], _) = (column_of(&row, 0)?, column_of(&row, 1)?);
            page.ids.push(RecordId::from_bytes(Bytes::copy_from_slice(id)));
            if page.ids.len() == query.limit {
                page.next = Some([&time.0.to_be_bytes(), id].concat().into());
            }
        }
        Ok(page)
    }

    pub(super) async fn count(&self, selection: Selection) -> Result<Tally, StoreError> {
        let mut sql = select("count(*), coalesce(min(due), now()), now()", &selection);
        let rows = self.fetch(sql.build()).await?;
        let Some(row) = rows.first() else { return Ok(Tally::default()) };
        let (count, PgTime(due), PgTime(now)): (i64, _, _) =
            (column_of(row, 0)?, column_of(row, 1)?, column_of(row, 2)?);
        Ok(Tally { count: count.unsigned_abs(), overdue: now.since(due), missed: None })
    }

    pub(super) async fn reap(&self, limit: usize) -> Result<usize, StoreError> {
        Ok(self.fetch(sqlx::query(include_str!("reap.sql")).bind(count(limit))).await?.len())
    }

    async fn fetch(
        &self,
        query: sqlx::query::Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, StoreError> {
        let mut link = self.0.lock().await;
        let mut connection = link.take().await.map_err(StoreError::refused)?;
        let rows = async {
            let mut tx = connection.begin_with(BEGIN).await?;
            let rows = query.fetch_all(&mut *tx).await?;
            tx.commit().await?;
            link.put_back(connection);
            Ok::<_, sqlx::Error>(rows)
        };
        rows.await.map_err(StoreError::unknown)
    }
}

fn select(columns: &str, selection: &Selection) -> QueryBuilder<Postgres> {
    let mut sql = QueryBuilder::new(format!("select {columns} from onceward_records where "));
    let namespace = match selection {
        Selection::Prefix(prefix) => {
            // No id is this long, so it follows all that have the prefix.
            let end = [&prefix[..], &[0xff; 300]].concat();
            sql.push("id >= ").push_bind(&prefix[..]).push(" and id < ").push_bind(end);
            return sql;
        }
        Selection::Expired => {
            sql.push("state + 0 >= 3 and due <= now()");
            return sql;
        }
        Selection::State(namespace, state) => {
            sql.push(format_args!("state = {}", *state as u8));
            namespace
        }
        Selection::Due(namespace, state) => {
            sql.push(format_args!("state = {} and due <= now()", *state as u8));
            namespace
        }
        Selection::Awake(namespace, idle) => {
            sql.push("wake <= now() - ").push_bind(delay(*idle)).push(" * interval '1 microsecond'");
            namespace
        }
    };
    // A form that the primary key cannot serve, which would be the worse index here.
    sql.push(" and substr(id, 1, 4) = ").push_bind(namespace.prefix());
    sql
}

fn column_of<'r, T: sqlx::Decode<'r, Postgres>>(row: &'r PgRow, column: usize) -> Result<T, StoreError> {
    row.try_get_unchecked(column).map_err(StoreError::unreadable)
}

fn count(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}
