//! Virtual time.

use std::fmt;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use hookwright::{Clock, Timestamp, store::Micros};
use tokio::time::Instant;

/// The wall-clock time at which every run starts.
pub(crate) const START_TIME: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub(crate) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A totally ordered point in a run. `step` orders points that have the same `elapsed` time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SimTime {
    pub(crate) elapsed: Duration,
    pub(crate) step: u64,
}

impl SimTime {
    pub(crate) const NEVER: Self = Self { elapsed: Duration::MAX, step: 0 };
}

impl fmt::Debug for SimTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NEVER { f.write_str("never") } else { write!(f, "{:?} #{}", self.elapsed, self.step) }
    }
}

/// A wall clock that follows Tokio's paused clock, offset by `skew_micros`.
pub(crate) struct VirtualClock {
    pub(crate) started_at: Instant,
    pub(crate) skew_micros: AtomicI64,
}

impl Clock for VirtualClock {
    fn now(&self) -> Timestamp {
        Micros(Micros::from(START_TIME + self.started_at.elapsed()).0 + self.skew_micros.load(Relaxed)).into()
    }
}
