//! Timeouts and retries for store calls.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use crate::error::{Error, Result};
use crate::store::{StoreError, StoreResult};

/// The timeout of one store call, and the total time for which a caller retries during an outage.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);

/// Awaits `call` without retrying. A timeout or a panic is reported as [`Error::Unavailable`].
pub(crate) async fn call_with_timeout<T>(call: impl Future<Output = StoreResult<T>>) -> Result<T> {
    let result = apply_timeout(AssertUnwindSafe(call).catch_unwind()).await?;
    Ok(result.unwrap_or_else(|_| Err(StoreError::unavailable("the store call panicked")))?)
}

pub(crate) async fn apply_timeout<T>(future: impl Future<Output = T>) -> Result<T> {
    timeout(STORE_TIMEOUT, future).await.map_err(|_| StoreError::unavailable("the store call timed out").into())
}

/// Retries `call` while the store is unavailable, for up to [`STORE_TIMEOUT`].
pub(crate) async fn call_with_retry<T, F: Future<Output = StoreResult<T>>>(mut call: impl FnMut() -> F) -> Result<T> {
    retry_while_unavailable(|| call_with_timeout(call())).await
}

/// Retries `step`, which makes one or more store calls, while the store is unavailable, for up to [`STORE_TIMEOUT`].
pub(crate) async fn retry_while_unavailable<T, F: Future<Output = Result<T>>>(
    mut step: impl FnMut() -> F,
) -> Result<T> {
    let mut backoff = Backoff::with_deadline();
    loop {
        match step().await {
            Ok(reply) => return Ok(reply),
            Err(error) => backoff.wait_before_retry(error).await?,
        }
    }
}

/// Exponential backoff between retries.
pub(crate) struct Backoff {
    delay: Duration,
    deadline: Option<Instant>,
}

impl Backoff {
    pub(crate) fn with_deadline() -> Self {
        Self { deadline: Some(Instant::now() + STORE_TIMEOUT), ..Self::without_deadline() }
    }

    pub(crate) fn without_deadline() -> Self {
        Self { delay: MIN_RETRY_DELAY, deadline: None }
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Sleeps until the next retry. Returns `error` instead if it is not retryable or the deadline has passed.
    pub(crate) async fn wait_before_retry(&mut self, error: Error) -> Result<()> {
        if !matches!(error, Error::Unavailable(_)) || self.has_expired() {
            return Err(error);
        }
        sleep(self.delay).await;
        self.delay = (self.delay * 2).min(MAX_RETRY_DELAY);
        Ok(())
    }
}
