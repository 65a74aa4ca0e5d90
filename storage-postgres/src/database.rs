//! Running statements on the pool, on a snapshot, or on the connection that is reserved for appends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hookwright::Clock;
use hookwright::store::{Micros, StoreError, StoreResult};
use parking_lot::Mutex;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, PgPool, SqlSafeStr};

use crate::arguments::Query;
use crate::connection_guard::{ConnectionGuard, require_row};
use crate::error::classify_error;
use crate::schema::Schema;

/// A firewall may drop an idle connection without resetting it, and the next statement on it would hang.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_mins(1);

pub(crate) struct Database {
    pub(crate) pool: PgPool,
    owns_pool: bool,
    /// Whether each transaction may run on a different server connection.
    uses_pgbouncer: bool,
    pub(crate) schema: Schema,
    clock: Option<Arc<dyn Clock>>,
    /// A connection of the store's own pool that is reserved for appends, and when it was last used. It avoids the
    /// pool's ping, and keeps one server process's caches warm.
    append_connection: Mutex<Option<(ConnectionGuard, Instant)>>,
    has_dead_connection: Arc<AtomicBool>,
    /// If present, every statement runs in this read-only transaction. A failed statement drops the connection.
    pub(crate) snapshot: Option<tokio::sync::Mutex<Option<ConnectionGuard>>>,
}

impl Database {
    pub(crate) fn new(
        pool: PgPool,
        owns_pool: bool,
        uses_pgbouncer: bool,
        schema: Schema,
        clock: Option<Arc<dyn Clock>>,
    ) -> Self {
        let (append_connection, has_dead_connection) = Default::default();
        Self { pool, owns_pool, uses_pgbouncer, schema, clock, append_connection, has_dead_connection, snapshot: None }
    }

    /// Builds a statement that is prepared once on each connection.
    pub(crate) fn build_query(&self, sql: &str) -> Query {
        sqlx::query(self.schema.qualify_sql(sql)).persistent(!self.uses_pgbouncer)
    }

    /// Builds a statement that is planned on every call, because a plan cached while its tables were small would scan them.
    pub(crate) fn build_uncached_query(&self, sql: &str) -> Query {
        self.build_query(sql).persistent(false)
    }

    /// Returns the SQL functions' argument `test_time`.
    pub(crate) fn get_test_time(&self) -> Option<i64> {
        self.clock.as_ref().map(|clock| Micros::from(clock.now()).0)
    }

    pub(crate) async fn fetch_rows(&self, query: Query) -> StoreResult<Vec<PgRow>> {
        if let Some(snapshot) = &self.snapshot {
            let mut snapshot = snapshot.lock().await;
            let mut transaction =
                snapshot.take().ok_or_else(|| StoreError::unavailable("the snapshot's connection failed"))?;
            return transaction.fetch_rows(query).await.inspect(|_| *snapshot = Some(transaction));
        }
        // An unnamed statement is parsed and executed in two round trips, which must reach the same server connection.
        if self.uses_pgbouncer {
            let begin = "begin; set local idle_in_transaction_session_timeout = '3s'";
            let mut transaction = self.begin_transaction(begin).await?;
            let rows = transaction.fetch_rows(query).await?;
            return transaction.end_transaction("commit").await.map(|()| rows);
        }
        let mut connection = self.acquire_connection().await?;
        connection.fetch_rows(query).await.inspect(|_| connection.return_to_pool())
    }

    pub(crate) async fn fetch_row(&self, query: Query) -> StoreResult<PgRow> {
        require_row(self.fetch_rows(query).await?)
    }

    pub(crate) async fn begin_transaction(&self, script: impl SqlSafeStr) -> StoreResult<ConnectionGuard> {
        let mut connection = self.acquire_connection().await?;
        connection.run_script(script).await.map(|()| connection)
    }

    /// Returns a read-only snapshot. The server ends it after it has been unused for `idle_timeout`, unless that is 0.
    pub(crate) async fn begin_snapshot(&self, idle_timeout: &'static str) -> StoreResult<Self> {
        // The snapshot is taken by the first query, not by `begin`.
        let script = format!(
            "begin isolation level repeatable read read only; set local enable_seqscan = off; set local enable_bitmapscan = off;
            set local jit = off; set local idle_in_transaction_session_timeout = '{idle_timeout}'; select 1"
        );
        Ok(Self {
            snapshot: Some(Some(self.begin_transaction(AssertSqlSafe(script)).await?).into()),
            has_dead_connection: Arc::clone(&self.has_dead_connection),
            ..Self::new(self.pool.clone(), false, self.uses_pgbouncer, self.schema.clone(), self.clock.clone())
        })
    }

    /// Returns a snapshot's connection to the pool. Dropping the snapshot closes the connection instead.
    pub(crate) async fn end_snapshot(self) -> StoreResult<()> {
        let Some(transaction) = self.snapshot.and_then(tokio::sync::Mutex::into_inner) else { return Ok(()) };
        transaction.end_transaction("rollback").await
    }

    pub(crate) async fn run_append(&self, query: Query) -> StoreResult<PgRow> {
        if !self.owns_pool || self.uses_pgbouncer || self.pool.options().get_max_connections() < 4 {
            return self.fetch_row(query).await;
        }
        self.close_stale_connections();
        let reserved = self.append_connection.lock().take().filter(|(_, used_at)| used_at.elapsed() < IDLE_TIMEOUT);
        let mut guard = if let Some((guard, _)) = reserved { guard } else { self.acquire_connection().await? };
        let row = guard.fetch_row(query).await?;
        let mut reserved = self.append_connection.lock();
        *reserved = Some((guard, Instant::now())).filter(|_| !self.pool.is_closed());
        Ok(row)
    }

    pub(crate) async fn close_pool(&self) {
        if self.owns_pool {
            let closing = self.pool.close();
            self.append_connection.lock().take().into_iter().for_each(|(guard, _)| guard.return_to_pool());
            closing.await;
        }
    }

    async fn acquire_connection(&self) -> StoreResult<ConnectionGuard> {
        self.close_stale_connections();
        let connection = self.pool.acquire().await.map_err(classify_error)?;
        Ok(ConnectionGuard::new(connection, Arc::clone(&self.has_dead_connection)))
    }

    /// After one connection has timed out, the idle ones are probably dead too, and each would cost another timeout.
    fn close_stale_connections(&self) {
        if self.owns_pool && self.has_dead_connection.swap(false, Relaxed) {
            self.append_connection.lock().take();
            while let Some(idle) = self.pool.try_acquire() {
                drop(idle.detach());
            }
        }
    }
}
