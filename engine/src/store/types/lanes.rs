//! Arguments and results for claiming and reading lanes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use derive_new::new;

use super::{Budget, EventRow};
use crate::model::{DeliveryRow, Lane, LaneId};

/// A request for leases on due lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Claim {
    /// The maximum number of lanes to lease.
    pub max_lanes: usize,
    /// The duration of each lease.
    pub ttl: Duration,
    /// The limit on the deliveries to return for each lane, starting at its front.
    pub prefetch: Budget,
}

/// The result of a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct ClaimResult {
    pub lanes: Vec<ClaimedLane>,
    /// The time until the next lane is due, if one will be without another write. A lease's expiry counts, and may
    /// count even if its lane has no work.
    pub next_due_in: Option<Duration>,
}

/// A lane that a claim has leased.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct ClaimedLane {
    pub lease: Lease,
    /// The lane, read when the lease was granted or later.
    pub view: LaneView,
}

/// The exclusive right to send a lane's deliveries and write its checkpoints.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Lease {
    pub lane: LaneId,
    /// The fencing token, which is unique among the lane's leases.
    pub token: u64,
}

/// A request for a lane's state and some of its pending deliveries.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct LaneRead {
    pub lane: LaneId,
    /// The first position to return. The lane's front is used if it is higher.
    pub from: u64,
    /// The limit on the deliveries to return. It may be zero.
    pub budget: Budget,
}

/// A snapshot of a lane.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct LaneView {
    pub lane: Lane,
    pub config: Bytes,
    /// Pending deliveries at consecutive positions, within the budget and [`MAX_REPLY_BYTES`](super::MAX_REPLY_BYTES).
    pub deliveries: Vec<PendingDelivery>,
}

/// An unfinished delivery and its event.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct PendingDelivery {
    pub delivery: DeliveryRow,
    /// The event, with its data.
    pub event: Arc<EventRow>,
}

/// A lane that is not idle.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct BusyLane {
    pub id: LaneId,
    pub lane: Lane,
    /// The time for which it has been due, or zero.
    pub due_for: Duration,
}
