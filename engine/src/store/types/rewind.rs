//! Detecting a rewind, and fencing the store after one.
//!
//! A store is *rewound* when it has lost writes that it acknowledged: after a failover to a lagging replica, or a
//! restored backup. Nodes, receivers and feed readers may then hold numbers that the store would assign again.

use std::time::Duration;

use derive_new::new;

use crate::model::{EventId, Lane, OrgId};

/// The amount that a [`Fence`] adds to feed positions and sequence numbers for each rewind.
pub const REWIND_JUMP: u64 = 10_000_000;

/// The last event that a node appended. A rewind loses a suffix of all writes, so if the store has lost any append of
/// that node, it has lost this one.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Watermark {
    pub org: OrgId,
    /// The event's feed position.
    pub position: u64,
    pub event_id: EventId,
}

impl Watermark {
    /// Whether the store has lost the event, as opposed to having pruned or erased it.
    ///
    /// `last_position` is the organisation's, or the [position floor](super::Registry::position_floor) if the
    /// organisation is unknown. `stored_id` is the id of the event at [`Self::position`], if there is one.
    pub fn is_lost(&self, last_position: u64, stored_id: Option<EventId>) -> bool {
        last_position < self.position || stored_id.is_some_and(|id| id != self.event_id)
    }
}

/// The argument of [`apply_fence`](crate::store::EndpointRepo::apply_fence).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Fence {
    /// The store's rewind count after the fence.
    pub rewind_count: u64,
    /// The time for which no lane can be claimed, so that attempts under the ended leases can finish.
    pub claim_delay: Duration,
}

impl Fence {
    /// Returns the amount to add to each counter of a store at `stored_rewind_count`, or `None` if the fence has been
    /// applied. A rewind can undo earlier fences, so the jump covers each one that the store lacks.
    pub fn get_jump(&self, stored_rewind_count: u64) -> Option<u64> {
        (stored_rewind_count < self.rewind_count).then(|| (self.rewind_count - stored_rewind_count) * REWIND_JUMP)
    }

    /// Adds `jump` to the epoch and the next sequence number of `lane`.
    pub fn advance_lane(lane: &mut Lane, jump: u64) {
        lane.epoch += jump;
        lane.next_sequence += jump;
    }
}
