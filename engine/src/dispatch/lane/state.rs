//! What this node knows about a leased lane, and how store replies update it.

use tokio::time::Instant;

use super::checkpoint::CheckpointQueue;
use super::freshness::Freshness;
use super::lease::{LeasePhase, LeaseState};
use super::prefetch_buffer::PrefetchBuffer;
use crate::cluster::DEFAULT_VIEW_TTL;
use crate::store::{Bytes, CheckpointResult, Lane, LaneView, LeaseChange, PendingDelivery, REWIND_JUMP};

pub(crate) struct ReadReply {
    /// `None` if the lane no longer exists.
    pub(crate) view: Option<LaneView>,
    pub(crate) fresh_until: Instant,
}

pub(crate) struct CheckpointReply {
    pub(crate) result: CheckpointResult,
    /// When the batch was sent. Freshness excludes the time in the queue, or under load no reply would be fresh.
    pub(crate) sent_at: Instant,
}

pub(crate) struct LaneState {
    pub(crate) lease: LeaseState,
    pub(crate) freshness: Freshness,
    pub(super) checkpoints: CheckpointQueue,
    pub(super) buffer: PrefetchBuffer,
    /// The lane in the store's last reply.
    pub(super) lane: Lane,
    pub(super) config: Bytes,
    /// Whether the lane may use the reserved part of the [resource pools](crate::limits::resource_pool).
    pub(super) is_responsive: bool,
}

impl LaneState {
    pub(crate) fn new(lease: LeaseState, view: LaneView, mut buffer: PrefetchBuffer, buffer_bytes: usize) -> Self {
        let LaneView { lane, config, deliveries } = view;
        let is_responsive = lane.progress.is_responsive;
        buffer.update_bounds(lane.progress.front, lane.back);
        deliveries.into_iter().for_each(|pending| buffer.offer_delivery(pending, buffer_bytes, is_responsive));
        let freshness = Freshness::new(lane.epoch, lease.claimed_at + DEFAULT_VIEW_TTL);
        Self { lease, freshness, checkpoints: CheckpointQueue::default(), buffer, lane, config, is_responsive }
    }

    pub(super) fn is_leased(&self) -> bool {
        self.lease.get_phase() == LeasePhase::Held
    }

    pub(crate) fn end_lease(&mut self) {
        self.lease.advance_to(LeasePhase::Ended);
    }

    /// Whether a new claim of this lane might find work.
    pub(crate) fn may_have_work(&self) -> bool {
        self.freshness.needs_read() || self.buffer.has_work() || self.lane.has_work()
    }

    /// Whether the lane is stopped or has to wait for a retry. Such a lane is released, so it uses no resources.
    pub(super) fn is_blocked(&self) -> bool {
        let has_failed = self.checkpoints.get_last_outcome().is_some_and(|outcome| !outcome.allows_next_delivery());
        has_failed || self.lane.progress.stop_reason.is_some()
    }

    /// Whether the view is invalid or the buffer is low, either of which requires a read without delay.
    pub(super) fn needs_refresh(&self, buffer_bytes: usize) -> bool {
        self.freshness.is_invalid() || self.buffer.needs_refill(buffer_bytes)
    }

    pub(super) fn needs_memory_for(&self, position: u64) -> bool {
        self.is_leased() && self.buffer.next_position == position && self.buffer.get_required_memory().is_some()
    }

    /// Buffers a delivery from the append that committed it at `epoch`. Returns whether a read is still needed.
    pub(crate) fn on_append(
        &mut self,
        pending: PendingDelivery,
        epoch: u64,
        sent_at: Instant,
        buffer_bytes: usize,
    ) -> bool {
        self.buffer.offer_delivery(pending, buffer_bytes, self.is_responsive);
        self.freshness.observe_epoch(epoch, sent_at + DEFAULT_VIEW_TTL);
        self.needs_refresh(buffer_bytes)
    }

    pub(super) fn on_read_reply(&mut self, reply: ReadReply, buffer_bytes: usize) {
        let Some(LaneView { lane, config, deliveries }) = reply.view else { return self.end_lease() };
        self.config = config;
        self.freshness.finish_read(lane.epoch);
        self.update_lane(lane, reply.fresh_until);
        for pending in deliveries {
            self.buffer.offer_delivery(pending, buffer_bytes, self.is_responsive);
        }
    }

    /// Handles the reply to the checkpoint with `change` that was started at `requested_at`.
    pub(super) fn on_checkpoint_reply(&mut self, reply: CheckpointReply, change: LeaseChange, requested_at: Instant) {
        match reply.result {
            CheckpointResult::Lost => self.end_lease(),
            CheckpointResult::Rewound => self.lease.advance_to(LeasePhase::Rewound),
            CheckpointResult::Changed(lane) => {
                self.update_lane(lane, reply.sent_at + DEFAULT_VIEW_TTL);
                self.checkpoints.due_at = Some(reply.sent_at);
            }
            CheckpointResult::Done(lane) => {
                self.checkpoints.confirm_checkpoint();
                self.update_lane(lane, reply.sent_at + DEFAULT_VIEW_TTL);
                self.lease.apply_change(change, requested_at);
            }
        }
    }

    /// A lane's reads and checkpoints never overlap, so a counter below that of the last reply means a store rewind.
    fn update_lane(&mut self, lane: Lane, fresh_until: Instant) {
        let last = &self.lane;
        if lane.epoch > last.epoch + REWIND_JUMP / 2 {
            // Only a fence raises the epoch this far, and a fence ends the lease.
            self.end_lease();
        } else if lane.epoch < last.epoch || lane.progress.front < last.progress.front || lane.back < last.back {
            self.lease.advance_to(LeasePhase::Rewound);
        } else {
            self.buffer.update_bounds(lane.progress.front, lane.back);
            self.freshness.observe_epoch(lane.epoch, fresh_until);
            self.lane = lane;
        }
    }
}
