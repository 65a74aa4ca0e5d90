//! A manually advanced clock for tests.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::clock::{Clock, Micros};

/// A clock that changes only through [`advance`](Self::advance). Clones share the same time.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Micros>>);

impl ManualClock {
    /// Creates a clock that is set to `time`.
    pub fn at(time: Timestamp) -> Self {
        Self(Arc::new(Mutex::new(time.into())))
    }

    /// Advances the clock by `duration`.
    pub fn advance(&self, duration: Duration) {
        let mut now = self.0.lock();
        *now = *now + duration;
    }
}

impl Default for ManualClock {
    /// Creates a clock that is set to the current second, so that other verifiers accept the signatures' timestamps.
    fn default() -> Self {
        Self::at(Timestamp::constant(Timestamp::now().as_second(), 0))
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        (*self.0.lock()).into()
    }
}
