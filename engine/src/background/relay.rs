//! Passes the outbox rows of one topic to a consumer, in order within each organisation, and then deletes them.
//!
//! Each organisation's rows are consumed in a separate task, so a slow one delays no other. Relays on several nodes
//! need no lock: each reads from the oldest row, and every consumer tolerates duplicates.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::backoff::{Blocker, OrgBackoffs};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::model::OrgId;
use crate::store::{Budget, OutboxRow, Store, Topic};
use crate::store_client::{call_with_retry, call_with_timeout};

pub(super) const PAGE: Budget = Budget { items: 1000, bytes: 4 << 20 };
/// No further page is read while the rows being consumed have this many bytes.
const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// The interval at which the outbox is polled for other organisations' rows while a consumer task is running.
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) trait Consumer: Send + Sync + 'static {
    /// The maximum number of rows for one call of [`consume`](Self::consume).
    const MAX_ROWS: usize;

    /// Consumes a prefix of one organisation's rows.
    fn consume(&self, org: &OrgId, rows: &[OutboxRow]) -> impl Future<Output = Result<Consumed>> + Send;
}

#[derive(Debug, PartialEq)]
pub(super) struct Consumed {
    /// The length of the prefix that can be deleted. The remaining rows are passed to the consumer again.
    pub(super) row_count: usize,
    pub(super) blocker: Option<Blocker>,
}

pub(super) struct Relay<C> {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    topic: Topic,
    consumer: Arc<C>,
    /// Locked for the duration of [`drain`](Self::drain).
    backoffs: Mutex<OrgBackoffs>,
}

struct FinishedTask {
    org: OrgId,
    rows: Vec<OutboxRow>,
    result: Result<Consumed>,
}

impl<C: Consumer> Relay<C> {
    pub(super) fn new(store: &Arc<dyn Store>, clock: &Arc<dyn Clock>, topic: Topic, consumer: C) -> Self {
        let (store, clock) = (Arc::clone(store), Arc::clone(clock));
        Self { store, clock, topic, consumer: Arc::new(consumer), backoffs: Mutex::default() }
    }

    /// Runs until only the rows of blocked organisations are left, and returns the number of rows that it deleted. Once
    /// `stopping` is cancelled, it reads no further page.
    pub(super) async fn drain(&self, stopping: &CancellationToken) -> Result<usize> {
        let (mut backoffs, mut deleted_count) = (self.backoffs.lock().await, 0);
        let (mut tasks, mut bytes_by_busy_org) = (JoinSet::new(), HashMap::<OrgId, usize>::new());
        loop {
            if !stopping.is_cancelled() && bytes_by_busy_org.values().sum::<usize>() < MAX_BYTES_IN_FLIGHT {
                let blocked = backoffs.list_blocked(self.clock.now().into());
                let skipped: Vec<_> = blocked.chain(bytes_by_busy_org.keys()).cloned().collect();
                let page = call_with_timeout(self.store.read_outbox(self.topic, &skipped, PAGE)).await?;
                for (org, rows) in group_by_org(page, C::MAX_ROWS) {
                    bytes_by_busy_org.insert(org.clone(), rows.iter().map(|row| row.encoded.len()).sum());
                    let consumer = Arc::clone(&self.consumer);
                    tasks.spawn(async move { FinishedTask { result: consumer.consume(&org, &rows).await, org, rows } });
                }
            }
            let first = match timeout(BUSY_POLL_INTERVAL, tasks.join_next()).await {
                Ok(Some(first)) => first,
                Ok(None) => return Ok(deleted_count),
                Err(_) => continue,
            };

            let (mut consumed_ids, mut failure) = (Vec::new(), Ok(()));
            for task in std::iter::once(first).chain(std::iter::from_fn(|| tasks.try_join_next())) {
                let FinishedTask { org, rows, result } = task.map_err(Error::from_local_failure)?;
                bytes_by_busy_org.remove(&org);
                match result {
                    Ok(Consumed { row_count, blocker }) => {
                        consumed_ids.extend(rows[..row_count].iter().map(|row| row.id));
                        if let Some(Blocker::Failed(error)) = &blocker {
                            tracing::error!(%org, topic = ?self.topic, row = rows[row_count].id, error, "an outbox row can't be consumed");
                        }
                        backoffs.record_result(org, blocker.as_ref(), self.clock.now().into());
                    }
                    Err(error) => failure = Err(error),
                }
            }
            if !consumed_ids.is_empty() {
                call_with_retry(|| self.store.delete_outbox_rows(self.topic, &consumed_ids)).await?;
                deleted_count += consumed_ids.len();
            }
            failure?;
        }
    }
}

/// Returns the first `max_rows` rows of each organisation, in order.
fn group_by_org(page: Vec<OutboxRow>, max_rows: usize) -> BTreeMap<OrgId, Vec<OutboxRow>> {
    let mut rows_by_org = BTreeMap::<_, Vec<_>>::new();
    for row in page {
        let rows = rows_by_org.entry(row.org.clone()).or_default();
        rows.extend((rows.len() < max_rows).then_some(row));
    }
    rows_by_org
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_org_gets_its_first_rows_in_order() {
        let page = (0..7).map(|id| OutboxRow { id, org: (id % 3).into(), encoded: Default::default() });
        let groups = group_by_org(page.collect(), 2).into_values();
        let ids: Vec<Vec<_>> = groups.map(|rows| rows.iter().map(|row| row.id).collect()).collect();
        assert_eq!(ids, [[0, 3], [1, 4], [2, 5]]);
    }
}
