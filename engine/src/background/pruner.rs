//! Deletes expired events and outbox rows, in steps short enough not to delay publishers.

use std::sync::Arc;
use std::time::Duration;

use super::relay::PAGE;
use crate::clock::{Clock, Micros};
use crate::cluster::{ConsumerKind, Membership};
use crate::encoding::decode_timestamp;
use crate::error::Result;
use crate::settings::DEFAULT_RETENTION;
use crate::store::{Store, Topic};
use crate::store_client::{call_with_retry, call_with_timeout};

const EVENTS_PER_STEP: usize = 500;

pub(crate) struct Pruner {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) membership: Arc<Membership>,
    /// This node's `feed.retention`. It determines only the interval between passes.
    pub(crate) configured_retention: Duration,
}

impl Pruner {
    /// Makes one pass over the store. Each step reads the effective retention again, as a new node may increase it.
    pub(crate) async fn run_pass(&self) -> Result<()> {
        self.delete_orphaned_rows().await?;
        let (store, membership, mut cursor) = (&self.store, &self.membership, None);
        loop {
            let prune_step = || store.prune_events(membership.get_retention(), cursor.clone(), EVENTS_PER_STEP);
            cursor = call_with_retry(prune_step).await?;
            if cursor.is_none() {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }

    /// Bounds the size of the outbox. Deregisters each consumer that has had no heartbeat for the retention period, and
    /// for at least 30 days. The rows of an unregistered unnamed consumer are kept for the retention period.
    async fn delete_orphaned_rows(&self) -> Result<()> {
        let consumers = self.membership.read_registry().await?.consumer_ages;
        let (retention, now) = (self.membership.get_retention(), Micros::from(self.clock.now()));
        for (consumer, _) in consumers.iter().filter(|(_, age)| **age > retention.max(DEFAULT_RETENTION)) {
            if !consumer.name.is_empty() {
                self.delete_rows_before(consumer.get_topic(), Micros::MAX).await?;
            }
            self.membership.deregister_consumer(consumer).await?;
        }
        for topic in ConsumerKind::ALL.map(ConsumerKind::get_unnamed_topic) {
            if !consumers.keys().any(|consumer| consumer.get_topic() == topic) {
                self.delete_rows_before(topic, now - retention).await?;
            }
        }
        Ok(())
    }

    async fn delete_rows_before(&self, topic: Topic, cutoff: Micros) -> Result<()> {
        let is_expired = |encoded: &[u8]| decode_timestamp(encoded).is_ok_and(|at| Micros::from(at) < cutoff);
        loop {
            let rows = call_with_timeout(self.store.read_outbox(topic, &[], PAGE)).await?;
            let expired_ids: Vec<_> = rows.iter().filter(|row| is_expired(&row.encoded)).map(|row| row.id).collect();
            if expired_ids.is_empty() {
                return Ok(());
            }
            call_with_timeout(self.store.delete_outbox_rows(topic, &expired_ids)).await?;
        }
    }
}

/// The time between the starts of two passes: half the documented pruning delay, which leaves time for the pass.
pub(super) fn get_pass_interval(retention: Duration) -> Duration {
    (retention / 10).min(Duration::from_hours(1)) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pass_interval_is_a_twentieth_of_the_retention_and_at_most_30_minutes() {
        let intervals = [1, 10, 720].map(|hours| get_pass_interval(Duration::from_hours(hours)));
        assert_eq!(intervals, [3, 30, 30].map(Duration::from_mins));
    }
}
