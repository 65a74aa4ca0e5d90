//! Computes the effective retention when nodes are configured with different values.

use std::time::Duration;

use crate::clock::Micros;
use crate::settings::DEFAULT_RETENTION;

/// The maximum delay before a shorter retention applies. It allows a node with a longer retention to restart.
const MAX_SHORTENING_DELAY: Duration = Duration::from_mins(10);

/// The retention that a node requests. `configured` is `None` if the node uses the default, in which case it never
/// requests less than `stored`.
pub(crate) fn get_requested_retention(configured: Option<Duration>, stored: Option<Duration>) -> Duration {
    configured.unwrap_or(stored.unwrap_or_default().max(DEFAULT_RETENTION))
}

/// One node's view of the effective retention. An increase applies immediately, a decrease only after a delay.
#[derive(Debug, Default)]
pub(crate) struct RetentionTracker {
    current: Duration,
    /// The time since which every read of the registry has requested less than `current`.
    shorter_since: Option<Micros>,
}

impl RetentionTracker {
    pub(crate) fn get_retention(&self) -> Duration {
        self.current
    }

    /// `requested` is the longest retention that any running node requests.
    pub(crate) fn update(&mut self, requested: Duration, stored: Option<Duration>, now: Micros) {
        self.current = self.current.max(stored.unwrap_or_default());
        if requested >= self.current {
            *self = Self { current: requested, shorter_since: None };
        } else if now.duration_since(*self.shorter_since.get_or_insert(now)) >= requested.min(MAX_SHORTENING_DELAY) {
            self.current = requested;
        }
    }

    /// Called after a store outage, during which every node's registry entry may have expired.
    pub(crate) fn restart_delay(&mut self) {
        self.shorter_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    #[test]
    fn the_default_requests_the_longer_of_30_days_and_the_stored_retention() {
        let requested = [None, Some(DAY), Some(DAY * 365)].map(|stored| get_requested_retention(None, stored));
        assert_eq!(requested, [DAY * 30, DAY * 30, DAY * 365]);
        assert_eq!(get_requested_retention(Some(DAY * 30), Some(DAY * 365)), DAY * 30);
    }

    #[test]
    fn a_shorter_retention_applies_only_after_an_uninterrupted_delay() {
        let mut tracker = RetentionTracker::default();
        let update = |tracker: &mut RetentionTracker, requested, minute| {
            tracker.update(requested, Some(DAY * 365), Micros(0) + Duration::from_mins(minute));
            tracker.get_retention()
        };
        assert_eq!([update(&mut tracker, DAY, 0), update(&mut tracker, DAY, 9)], [DAY * 365; 2]);
        assert_eq!(update(&mut tracker, DAY * 365, 9), DAY * 365);
        assert_eq!(update(&mut tracker, DAY, 11), DAY * 365);
        tracker.restart_delay();
        assert_eq!([update(&mut tracker, DAY, 60), update(&mut tracker, DAY, 70)], [DAY * 365, DAY]);
    }
}
