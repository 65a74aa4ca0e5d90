//! A lane's lease: its phase, its expiry, and when to renew it.

use std::time::Duration;

use tokio::time::Instant;

use crate::settings::DeliverySettings;
use crate::store::{Lease, LeaseChange};

/// A lease only moves to a later phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LeasePhase {
    Held,
    /// No new attempt starts, and the lease is released after the attempt in flight.
    Releasing,
    Ended,
    /// Ended because the store returned an older state of the lane than it had returned before.
    Rewound,
}

pub(crate) struct LeaseState {
    pub(crate) granted: Lease,
    pub(super) claimed_at: Instant,
    phase: LeasePhase,
    /// Measured from before the store call, so the lease in the store expires no earlier.
    expires_at: Instant,
}

impl LeaseState {
    pub(crate) fn new(granted: Lease, claimed_at: Instant, ttl: Duration) -> Self {
        Self { granted, claimed_at, phase: LeasePhase::Held, expires_at: claimed_at + ttl }
    }

    pub(super) fn get_phase(&self) -> LeasePhase {
        self.phase
    }

    pub(super) fn advance_to(&mut self, phase: LeasePhase) {
        self.phase = self.phase.max(phase);
    }

    /// Whether an attempt that starts at `now` times out before the lease expires.
    pub(super) fn outlasts_attempt(&self, now: Instant, settings: &DeliverySettings) -> bool {
        now + settings.timeout < self.expires_at
    }

    /// The midpoint of the interval in which an attempt may start.
    pub(super) fn get_renewal_time(&self, settings: &DeliverySettings) -> Instant {
        self.expires_at - (settings.lease + settings.timeout) / 2
    }

    /// Applies a `change` that the store has confirmed. Any retry since `requested_at` may be the one that committed.
    pub(super) fn apply_change(&mut self, change: LeaseChange, requested_at: Instant) {
        match change {
            LeaseChange::Keep => {}
            LeaseChange::Extend(ttl) => self.expires_at = requested_at + ttl,
            LeaseChange::Release => self.advance_to(LeasePhase::Ended),
        }
    }
}
