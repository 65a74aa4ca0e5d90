//! A guard for a connection that has been acquired from the pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hookwright::store::{StoreError, StoreResult};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::{Executor, Postgres, SqlSafeStr};
use tokio::time::timeout;

use crate::arguments::Query;
use crate::error::classify_error;

/// A connection that hasn't responded for this long is considered dead.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Closes its connection on drop, which also ends an open transaction. The pool would instead wait for the response to
/// a cancelled statement, which may never arrive.
pub(crate) struct ConnectionGuard {
    connection: Option<PoolConnection<Postgres>>,
    /// Set if the guard is dropped after a request has waited for `RESPONSE_TIMEOUT`.
    has_dead_connection: Arc<AtomicBool>,
    request_started_at: Option<Instant>,
}

impl ConnectionGuard {
    pub(crate) fn new(connection: PoolConnection<Postgres>, has_dead_connection: Arc<AtomicBool>) -> Self {
        Self { connection: Some(connection), has_dead_connection, request_started_at: None }
    }

    pub(crate) async fn fetch_rows(&mut self, query: Query) -> StoreResult<Vec<PgRow>> {
        let rows = query.fetch_all(&mut **self.start_request()?).await;
        self.finish_request(rows)
    }

    pub(crate) async fn fetch_row(&mut self, query: Query) -> StoreResult<PgRow> {
        require_row(self.fetch_rows(query).await?)
    }

    pub(crate) async fn run_script(&mut self, script: impl SqlSafeStr) -> StoreResult<()> {
        let result = self.start_request()?.execute(script.into_sql_str()).await;
        self.finish_request(result).map(drop)
    }

    /// Ends a transaction with `commit` or `rollback`, and returns the connection to the pool.
    pub(crate) async fn end_transaction(mut self, command: &'static str) -> StoreResult<()> {
        self.run_script(command).await.map(|()| self.return_to_pool())
    }

    /// The pool pings a returned connection without a timeout, so a dead one would occupy its slot permanently.
    pub(crate) fn return_to_pool(mut self) {
        if let Some(mut connection) = self.connection.take() {
            tokio::spawn(timeout(RESPONSE_TIMEOUT, connection.return_to_pool()));
        }
    }

    fn start_request(&mut self) -> StoreResult<&mut PoolConnection<Postgres>> {
        self.request_started_at = Some(Instant::now());
        self.connection.as_mut().ok_or_else(|| StoreError::unavailable("the connection has been returned to the pool"))
    }

    fn finish_request<T>(&mut self, result: sqlx::Result<T>) -> StoreResult<T> {
        self.request_started_at = None;
        result.map_err(classify_error)
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        if self.request_started_at.is_some_and(|start| start.elapsed() >= RESPONSE_TIMEOUT) {
            self.has_dead_connection.store(true, Relaxed);
        }
        drop(self.connection.take().map(PoolConnection::detach));
    }
}

pub(crate) fn require_row(mut rows: Vec<PgRow>) -> StoreResult<PgRow> {
    rows.pop().ok_or_else(|| StoreError::corrupt("the query returned no row"))
}
