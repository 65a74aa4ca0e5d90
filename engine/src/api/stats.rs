//! Computes store-wide statistics, and sets the gauges from them.

use std::time::Duration;

use futures_util::TryStreamExt;

use super::Operator;
use crate::encoding::decode_outbox_event;
use crate::error::Result;
use crate::model::StopReason;
use crate::store::{Budget, BusyLane, Topic};
use crate::store_client::call_with_retry;

/// Statistics of all organisations in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Unfinished deliveries.
    pub backlog: u64,
    /// The longest time that an endpoint with a due delivery has been waiting for a node to claim it.
    pub oldest_due_age: Duration,
    /// The age of the first event in the outbox.
    pub outbox_lag: Duration,
    /// Active endpoints whose last attempt failed.
    pub failing: u64,
    /// Endpoints that were paused manually.
    pub paused_by_hand: u64,
    /// Endpoints that were paused for failures.
    pub paused_for_failures: u64,
    /// Endpoints that were disabled by a 410 response.
    pub disabled: u64,
}

impl Operator {
    /// Computes the statistics from all endpoints, and sets the gauges. Call it before metrics are scraped.
    /// The gauges become NaN if the store fails or the future is dropped.
    pub async fn stats(&self) -> Result<Stats> {
        let (node, gauges) = (&self.engine.0, &self.engine.0.membership.gauges);
        let clear_on_failure = scopeguard::guard((), |()| gauges.clear_stats());
        let _call = node.lifetime.admit_call()?;
        let add_lane = async |mut stats: Stats, BusyLane { lane, due_for, .. }| {
            stats.backlog += lane.back - lane.progress.front;
            stats.oldest_due_age = stats.oldest_due_age.max(due_for);
            match lane.progress.stop_reason {
                None => stats.failing += u64::from(lane.progress.failure_count > 0),
                Some(StopReason::Manual) => stats.paused_by_hand += 1,
                Some(StopReason::Failures) => stats.paused_for_failures += 1,
                Some(StopReason::Gone) => stats.disabled += 1,
            }
            Ok(stats)
        };
        let mut stats = self.list_busy_lanes(None).try_fold(Stats::default(), add_lane).await?;
        let one_row = Budget { items: 1, bytes: 1 };
        if let Some(row) = call_with_retry(|| node.store.read_outbox(Topic::Events, &[], one_row)).await?.first() {
            // An undecodable row is never relayed, so it counts as staged at the Unix epoch and triggers the lag alert.
            let staged_at = decode_outbox_event(&row.encoded).map(|staged| staged.id.get_timestamp());
            stats.outbox_lag = node.events.get_time().duration_since(staged_at.unwrap_or_default());
        }

        scopeguard::ScopeGuard::into_inner(clear_on_failure);
        gauges.backlog.set(stats.backlog as f64);
        gauges.oldest_due_age.set(stats.oldest_due_age);
        gauges.outbox_lag.set(stats.outbox_lag);
        gauges.failing.set(stats.failing as f64);
        let stopped_counts = [stats.paused_by_hand, stats.paused_for_failures, stats.disabled];
        gauges.stopped.iter().zip(stopped_counts).for_each(|(gauge, count)| gauge.set(count as f64));
        Ok(stats)
    }
}
