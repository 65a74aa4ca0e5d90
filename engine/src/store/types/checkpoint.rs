//! Checkpoints: the write by which a lease's owner stores attempts and their effect on the lane.

use std::time::Duration;

use bytes::Bytes;

use super::{Lease, OutboxItem};
use crate::model::{EventId, FailedDelivery, Lane, Progress};

/// The changes to a lane since the previous checkpoint under the same lease.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Checkpoint {
    pub lease: Lease,
    /// The checkpoint's number under this lease, starting at 1.
    pub number: u64,
    /// The epoch of the lane state that `progress` was computed from.
    pub expected_epoch: u64,
    /// The front of the lane state that `progress` was computed from.
    pub expected_front: u64,
    /// The deliveries that `progress` accounts for, in order. A store must verify the last one. A store that several
    /// nodes share must verify all, unless it can't have been rewound since the lease was granted.
    pub attempted: Vec<AttemptedDelivery>,
    /// The lane's new progress.
    pub progress: Progress,
    /// [`Lane::not_before`] becomes the store's time plus this duration, or `None`.
    pub wait: Option<Duration>,
    /// Attempts to add to the log. An attempt whose delivery has been pruned is discarded.
    pub attempts: Vec<AttemptRow>,
    /// The deliveries that ended without success. The store saves its current time with each, for pruning.
    pub failed: Vec<FailedDelivery>,
    /// Outbox rows for the lane's organisation.
    pub outbox: Vec<OutboxItem>,
    pub lease_change: LeaseChange,
}

/// The identity of a delivery that the lease's owner attempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct AttemptedDelivery {
    /// Its position in the lane.
    pub position: u64,
    pub event_id: EventId,
}

/// An entry for the attempt log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct AttemptRow {
    /// The position of the attempt's delivery.
    pub position: u64,
    pub encoded: Bytes,
}

/// The effect of a checkpoint on its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseChange {
    /// The lease is unchanged.
    Keep,
    /// The lease expires this long after the store's current time.
    Extend(Duration),
    /// The lease ends.
    Release,
}

/// The result of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointResult {
    /// This call or an earlier one applied it. The value is the lane's current state.
    Done(Lane),
    /// Nothing was written, because the lane has changed to this state. The engine recomputes the checkpoint.
    Changed(Lane),
    /// Nothing was written, because the lease has ended.
    Lost,
    /// Nothing was written, because the store has lost writes that the checkpoint depends on.
    Rewound,
}
