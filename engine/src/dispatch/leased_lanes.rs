//! The lanes that this node has leased, and the updates to other lanes since the last claim.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::lane::{scheduler::Scheduler, state::LaneState};
use crate::model::EndpointId;
use crate::store::{Append, AppendResult, LaneId, PendingDelivery};

#[derive(Default)]
pub(crate) struct LaneRegistry {
    lanes: Mutex<Lanes>,
    leased_count: AtomicUsize,
    pub(super) claim_requested: Notify,
    /// Counts insertions and removals of lanes.
    change_count: watch::Sender<u64>,
}

#[derive(Default)]
struct Lanes {
    leased: BTreeMap<EndpointId, Arc<LaneHandle>>,
    /// The updates since the last claim started. The views that this claim returns may predate them.
    updates: BTreeMap<EndpointId, LaneUpdate>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct LaneUpdate {
    /// The endpoint or the lane was modified, as opposed to appended to.
    invalidates_view: bool,
    /// The update happened on this node, so other nodes need a hint.
    pub(super) is_local: bool,
}

impl LaneRegistry {
    /// Passes committed deliveries to their leased lanes, and requests a claim for the other lanes.
    pub(crate) fn on_appends<'a>(
        &self,
        appends: impl Iterator<Item = (&'a Append, &'a AppendResult)>,
        sent_at: Instant,
        buffer_bytes: usize,
    ) {
        let mut lanes = self.lanes.lock();
        for (append, appended) in appends {
            for queued in &appended.queued {
                match (lanes.leased.get(&queued.endpoint), append.events.get(queued.index)) {
                    (Some(handle), Some(routed)) => {
                        let pending = PendingDelivery { delivery: queued.delivery, event: Arc::clone(&routed.event) };
                        if handle.scheduler.lock().state.on_append(pending, queued.epoch, sent_at, buffer_bytes) {
                            handle.wake_store_loop.notify_one();
                        }
                        handle.wake_send_loop.notify_one();
                    }
                    _ if queued.is_ready => self.request_claim(&mut lanes, queued.endpoint).is_local = true,
                    _ => {}
                }
            }
        }
    }

    /// After this call, no attempt starts on an earlier view of `endpoint`.
    pub(crate) fn invalidate_view(&self, endpoint: EndpointId) {
        let mut lanes = self.lanes.lock();
        if let Some(handle) = lanes.leased.get(&endpoint) {
            handle.update_state(|state| state.freshness.invalidate_view());
        }
        // That task may be about to exit, and the store may already have replied to the next claim of its lane.
        *self.request_claim(&mut lanes, endpoint) = LaneUpdate { invalidates_view: true, is_local: true };
    }

    /// Handles another node's hint that the lanes of `endpoints` may have work.
    pub(super) fn on_hints(&self, endpoints: &[EndpointId]) {
        let mut lanes = self.lanes.lock();
        for endpoint in endpoints {
            match lanes.leased.get(endpoint) {
                Some(handle) => handle.update_state(|state| state.freshness.on_hint()),
                None => _ = self.request_claim(&mut lanes, *endpoint),
            }
        }
    }

    /// Registers a claimed lane, and ends any previous lease that this node has on it.
    pub(super) fn insert_lane(&self, mut state: LaneState) -> Arc<LaneHandle> {
        let (mut lanes, endpoint) = (self.lanes.lock(), state.lease.granted.lane.endpoint);
        let previous = lanes.leased.remove(&endpoint);
        match lanes.updates.remove(&endpoint) {
            Some(LaneUpdate { invalidates_view: true, .. }) => state.freshness.invalidate_view(),
            None if previous.is_none() => {}
            _ => state.freshness.on_hint(),
        }
        let task_lock = previous.map(|previous| {
            previous.update_state(LaneState::end_lease);
            Arc::clone(&previous.task_lock)
        });
        let handle = Arc::new(LaneHandle::new(state, task_lock.unwrap_or_default()));
        lanes.leased.insert(endpoint, Arc::clone(&handle));
        self.update_counts(&lanes);
        handle
    }

    pub(super) fn remove_lane(&self, handle: &Arc<LaneHandle>) {
        let (mut lanes, endpoint) = (self.lanes.lock(), handle.lane_id.endpoint);
        if lanes.leased.get(&endpoint).is_some_and(|current| Arc::ptr_eq(current, handle)) {
            lanes.leased.remove(&endpoint);
            if handle.scheduler.lock().state.may_have_work() {
                self.request_claim(&mut lanes, endpoint);
            }
            self.update_counts(&lanes);
        }
    }

    /// Clears the updates, and returns those of lanes that aren't leased. Leased lanes have already been notified.
    pub(super) fn take_updates(&self) -> BTreeMap<EndpointId, LaneUpdate> {
        let Lanes { leased, updates } = &mut *self.lanes.lock();
        std::mem::take(updates).into_iter().filter(|(endpoint, _)| !leased.contains_key(endpoint)).collect()
    }

    /// After this call, no attempt starts on an earlier view of any lane.
    pub(crate) fn invalidate_views(&self) {
        self.lanes.lock().leased.values().for_each(|lane| lane.update_state(|state| state.freshness.invalidate_view()));
    }

    pub(super) fn wake_lanes(&self) {
        self.lanes.lock().leased.values().for_each(|lane| lane.update_state(|_| {}));
    }

    pub(crate) fn count_lanes(&self) -> usize {
        self.leased_count.load(Relaxed)
    }

    pub(crate) fn watch_lane_changes(&self) -> watch::Receiver<u64> {
        self.change_count.subscribe()
    }

    fn request_claim<'a>(&self, lanes: &'a mut Lanes, endpoint: EndpointId) -> &'a mut LaneUpdate {
        self.claim_requested.notify_one();
        lanes.updates.entry(endpoint).or_default()
    }

    fn update_counts(&self, lanes: &Lanes) {
        self.leased_count.store(lanes.leased.len(), Relaxed);
        self.change_count.send_modify(|count| *count += 1);
    }
}

/// The state that a lane's task shares with the rest of the node.
pub(super) struct LaneHandle {
    pub(super) lane_id: LaneId,
    pub(super) scheduler: Mutex<Scheduler>,
    pub(super) wake_send_loop: Notify,
    pub(super) wake_store_loop: Notify,
    /// Shared with any previous task for this lane, whose attempt must end before this task sends.
    pub(super) task_lock: Arc<tokio::sync::Mutex<()>>,
}

impl LaneHandle {
    fn new(state: LaneState, task_lock: Arc<tokio::sync::Mutex<()>>) -> Self {
        let (lane_id, scheduler) = (state.lease.granted.lane.clone(), Mutex::new(Scheduler::new(state)));
        Self { lane_id, scheduler, wake_send_loop: Notify::new(), wake_store_loop: Notify::new(), task_lock }
    }

    pub(super) fn update_state(&self, update: impl FnOnce(&mut LaneState)) {
        update(&mut self.scheduler.lock().state);
        self.wake_send_loop.notify_one();
        self.wake_store_loop.notify_one();
    }
}
