//! Claims the lanes that are due, and spawns their tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Dispatcher;
use super::lane::prefetch_buffer::{MIN_BUFFER_BYTES, PrefetchBuffer, to_read_budget};
use super::lane::{lease::LeaseState, state::LaneState, task::LaneTask};
use crate::error::{Result, format_error_chain};
use crate::model::EndpointId;
use crate::store::{Claim, ClaimResult, ClaimedLane};
use crate::store_client::call_with_timeout;

/// Polling alone finds all work. Hints and local notifications only reduce latency.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The delay when a lane is due but couldn't be claimed, as when another write has locked it.
const CONTENTION_DELAY: Duration = Duration::from_millis(10);
const MAX_LANES_PER_CLAIM: usize = 256;

impl Dispatcher {
    /// Delivers until it is [stopped](Self::stop) and every lane has been released.
    pub(crate) async fn run(self: Arc<Self>) {
        let on_hints = |endpoints: &[_]| self.registry.on_hints(endpoints);
        let watch_hints = async {
            if self.settings.enabled {
                self.lane_store.store.watch_hints(&on_hints).await;
            }
            std::future::pending().await
        };
        tokio::select! { biased; () = self.run_claim_loop() => {}, () = watch_hints => {} }

        let mut lane_tasks = self.lane_tasks.lock().await;
        while lane_tasks.join_next().await.is_some() {}
        self.send_hints(self.registry.take_updates().into_keys().collect());
    }

    async fn run_claim_loop(self: &Arc<Self>) {
        while !self.is_stopping.load(Relaxed) {
            let (mut lane_changes, lane_count) = (self.registry.watch_lane_changes(), self.registry.count_lanes());
            match self.claim_lanes().await {
                Err(error) => {
                    tracing::warn!(error = format_error_chain(&error), "claiming lanes failed");
                    sleep(POLL_INTERVAL).await;
                }
                Ok(Some(Duration::ZERO)) if self.registry.count_lanes() > lane_count => {}
                Ok(Some(Duration::ZERO)) => {
                    lane_changes.mark_unchanged();
                    let delay = if self.is_saturated.load(Relaxed) { POLL_INTERVAL } else { CONTENTION_DELAY };
                    tokio::select! { biased; _ = lane_changes.changed() => {}, () = self.wait_for_request(delay) => {} }
                }
                Ok(next_due_in) => self.wait_for_request(next_due_in.unwrap_or(POLL_INTERVAL).min(POLL_INTERVAL)).await,
            }
        }
    }

    async fn wait_for_request(&self, timeout: Duration) {
        tokio::select! { biased; () = self.registry.claim_requested.notified() => {}, () = sleep(timeout) => {} }
    }

    /// Claims the lanes that are due. Returns the time until the next lane is due.
    pub(crate) async fn claim_lanes(self: &Arc<Self>) -> Result<Option<Duration>> {
        let mut lane_tasks = self.lane_tasks.lock().await;
        while lane_tasks.try_join_next().is_some() {}

        let mut updates = self.registry.take_updates();
        let free_count = self.settings.max_busy_endpoints.saturating_sub(self.registry.count_lanes());
        let prefetch = to_read_budget(MIN_BUFFER_BYTES);
        let claim = Claim { max_lanes: free_count.min(MAX_LANES_PER_CLAIM), ttl: self.settings.lease, prefetch };
        let (store, rewinds, sent_at) = (&self.lane_store.store, &self.lane_store.rewinds, Instant::now());
        let rewind_count = rewinds.get_rewind_count();
        let is_enabled = self.settings.enabled && !self.is_stopping.load(Relaxed);
        let ClaimResult { lanes, next_due_in } = if is_enabled {
            call_with_timeout(rewinds.observe_call(store.claim_lanes(&claim))).await?
        } else {
            ClaimResult::default()
        };

        self.set_flag(&self.is_saturated, lanes.len() == free_count && next_due_in == Some(Duration::ZERO));
        for ClaimedLane { lease, view } in lanes {
            updates.remove(&lease.lane.endpoint);
            let buffer = PrefetchBuffer::new(self.large_event_memory.clone());
            let lease = LeaseState::new(lease, sent_at, claim.ttl);
            let handle = self.registry.insert_lane(LaneState::new(lease, view, buffer, self.get_buffer_bytes()));
            lane_tasks.spawn(LaneTask { dispatcher: Arc::clone(self), handle, rewind_count }.run());
        }
        // Another node holds, or has to claim, each updated lane that this claim didn't return.
        self.send_hints(updates.into_iter().filter_map(|(id, update)| update.is_local.then_some(id)).collect());
        Ok(next_due_in)
    }

    fn send_hints(&self, endpoints: Vec<EndpointId>) {
        if !endpoints.is_empty() {
            self.lane_store.store.send_hint(endpoints);
        }
    }
}
