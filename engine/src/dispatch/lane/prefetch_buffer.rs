//! A lane's deliveries in memory: consecutive positions, starting at the next one to send.

use std::collections::VecDeque;

use crate::limits::{byte_quota::QuotaPermit, resource_pool::ResourcePool};
use crate::store::{Budget, PendingDelivery};

/// The lower bound of `buffer_bytes`, the size limit that the methods take. No delivery up to this size needs a permit.
pub(crate) const MIN_BUFFER_BYTES: usize = 16 << 10;
/// The approximate size of a delivery without its event's data.
const OVERHEAD_BYTES: usize = 512;
const MAX_READ_ITEMS: usize = 512;

pub(crate) struct PrefetchBuffer {
    /// The position of the next delivery to send.
    pub(super) next_position: u64,
    /// The highest known `Lane::back`.
    back: u64,
    entries: VecDeque<BufferEntry>,
    used_bytes: usize,
    large_event_memory: ResourcePool,
    /// Set if the delivery at the end position needs memory from `large_event_memory`.
    large_event: Option<LargeEvent>,
}

pub(super) struct BufferEntry {
    pub(super) pending: PendingDelivery,
    pub(super) memory: Option<QuotaPermit>,
}

enum LargeEvent {
    Waiting { byte_count: usize },
    Reserved(QuotaPermit),
}

impl PrefetchBuffer {
    pub(crate) fn new(large_event_memory: ResourcePool) -> Self {
        let entries = VecDeque::new();
        Self { next_position: 0, back: 0, entries, used_bytes: 0, large_event_memory, large_event: None }
    }

    /// Whether the lane is known to have a delivery to send, buffered or not.
    pub(super) fn has_work(&self) -> bool {
        self.next_position < self.back
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The first position that is not buffered.
    pub(super) fn get_end_position(&self) -> u64 {
        self.next_position + self.entries.len() as u64
    }

    /// Applies the stored lane's bounds. Drops the deliveries before `front`, such as those that were skipped.
    pub(super) fn update_bounds(&mut self, front: u64, back: u64) {
        if front > self.get_end_position() {
            self.large_event = None;
        }
        while self.next_position < front && self.pop_entry().is_some() {}
        self.next_position = self.next_position.max(front);
        self.back = self.back.max(back);
    }

    /// Buffers `pending` if it is at the end position and memory is available. Otherwise a later read fetches it.
    pub(super) fn offer_delivery(&mut self, pending: PendingDelivery, buffer_bytes: usize, is_responsive: bool) {
        self.back = self.back.max(pending.delivery.position + 1);
        if pending.delivery.position != self.get_end_position() || self.used_bytes >= buffer_bytes {
            return;
        }
        let byte_count = estimate_size(&pending);
        let try_acquire = || self.large_event_memory.try_acquire(byte_count, is_responsive);
        let memory = match self.large_event.take() {
            Some(LargeEvent::Reserved(permit)) => Some(permit),
            _ if self.used_bytes + byte_count <= buffer_bytes || byte_count <= MIN_BUFFER_BYTES => None,
            // It fits at the next refill, when the buffer is at most half full.
            _ if byte_count <= buffer_bytes / 2 => return,
            // A delivery that isn't sent soon must not hold shared memory that other lanes need.
            _ => match (self.entries.len() <= 1).then(try_acquire).flatten() {
                None => return self.large_event = Some(LargeEvent::Waiting { byte_count }),
                permit => permit,
            },
        };
        self.used_bytes += byte_count;
        self.entries.push_back(BufferEntry { pending, memory });
    }

    pub(super) fn pop_entry(&mut self) -> Option<BufferEntry> {
        let entry = self.entries.pop_front()?;
        self.used_bytes -= estimate_size(&entry.pending);
        self.next_position += 1;
        Some(entry)
    }

    /// The size of the delivery at `next_position`, if it is waiting for memory.
    pub(super) fn get_required_memory(&self) -> Option<usize> {
        let Some(LargeEvent::Waiting { byte_count }) = self.large_event else { return None };
        self.is_empty().then_some(byte_count)
    }

    pub(super) fn reserve_memory(&mut self, position: u64, permit: QuotaPermit) {
        if position == self.get_end_position() {
            self.large_event = Some(LargeEvent::Reserved(permit));
        }
    }

    pub(super) fn needs_refill(&self, buffer_bytes: usize) -> bool {
        self.get_end_position() < self.back && self.used_bytes <= buffer_bytes / 2 && !self.is_waiting_for_memory()
    }

    pub(super) fn get_read_budget(&self, buffer_bytes: usize) -> Budget {
        to_read_budget(if self.is_waiting_for_memory() { 0 } else { buffer_bytes.saturating_sub(self.used_bytes) })
    }

    fn is_waiting_for_memory(&self) -> bool {
        matches!(self.large_event, Some(LargeEvent::Waiting { .. }))
    }
}

pub(crate) fn to_read_budget(bytes: usize) -> Budget {
    Budget { items: (bytes / OVERHEAD_BYTES).min(MAX_READ_ITEMS), bytes }
}

fn estimate_size(pending: &PendingDelivery) -> usize {
    OVERHEAD_BYTES + pending.event.data.len()
}
