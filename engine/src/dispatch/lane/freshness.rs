//! Whether a lane's cached view of its endpoint is [recent enough](crate::cluster::ViewFreshness) to start an attempt.

use tokio::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Validity {
    Valid,
    Invalid,
    /// Invalid until the read in flight returns. That read started after the last invalidation.
    Refreshing,
}

pub(crate) struct Freshness {
    /// The lane epoch at which the endpoint's configuration was read.
    pub(super) epoch: u64,
    fresh_until: Instant,
    validity: Validity,
    /// The lane may have new deliveries.
    has_hint: bool,
}

impl Freshness {
    pub(super) fn new(epoch: u64, fresh_until: Instant) -> Self {
        Self { epoch, fresh_until, validity: Validity::Valid, has_hint: false }
    }

    pub(crate) fn invalidate_view(&mut self) {
        self.validity = Validity::Invalid;
    }

    pub(crate) fn on_hint(&mut self) {
        self.has_hint = true;
    }

    pub(super) fn start_read(&mut self) {
        self.has_hint = false;
        if self.validity == Validity::Invalid {
            self.validity = Validity::Refreshing;
        }
    }

    pub(super) fn finish_read(&mut self, epoch: u64) {
        self.epoch = epoch;
        if self.validity == Validity::Refreshing {
            self.validity = Validity::Valid;
        }
    }

    /// Handles the `epoch` in any store reply. An unchanged epoch extends the view, and a higher one invalidates it.
    pub(super) fn observe_epoch(&mut self, epoch: u64, fresh_until: Instant) {
        if epoch == self.epoch {
            self.fresh_until = self.fresh_until.max(fresh_until);
        } else if epoch > self.epoch {
            self.invalidate_view();
        }
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.validity != Validity::Valid
    }

    pub(super) fn needs_read(&self) -> bool {
        self.has_hint || self.is_invalid()
    }

    pub(super) fn is_fresh(&self, now: Instant) -> bool {
        !self.is_invalid() && now < self.fresh_until
    }
}
