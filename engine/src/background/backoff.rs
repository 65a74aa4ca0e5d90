//! Exponential backoff for the organisations whose next outbox row can't be consumed.

use std::collections::HashMap;
use std::time::Duration;

use crate::clock::Micros;
use crate::model::OrgId;

const MIN_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_mins(5);

/// Why an organisation's next row was not consumed.
#[derive(Debug, PartialEq)]
pub(super) enum Blocker {
    Failed(String),
    /// Not a failure: the erasure will delete the rows.
    OrgIsBeingErased,
}

#[derive(Default)]
pub(super) struct OrgBackoffs(HashMap<OrgId, Backoff>);

struct Backoff {
    until: Micros,
    delay: Duration,
}

impl OrgBackoffs {
    /// Returns the organisations to skip at `now`, and evicts the backoffs that ended [`MAX_DELAY`] or more ago.
    pub(super) fn list_blocked(&mut self, now: Micros) -> impl Iterator<Item = &OrgId> {
        self.0.retain(|_, backoff| now < backoff.until + MAX_DELAY);
        self.0.iter().filter(move |(_, backoff)| now < backoff.until).map(|(org, _)| org)
    }

    pub(super) fn record_result(&mut self, org: OrgId, blocker: Option<&Blocker>, now: Micros) {
        let delay = match (blocker, self.0.remove(&org)) {
            (None, _) => return,
            (Some(Blocker::Failed(_)), Some(previous)) => (previous.delay * 2).min(MAX_DELAY),
            (Some(_), _) => MIN_DELAY,
        };
        self.0.insert(org, Backoff { until: now + delay, delay });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_consecutive_failures_double_the_delay_up_to_the_maximum() {
        let (mut backoffs, failure) = (OrgBackoffs::default(), Some(&Blocker::Failed(String::new())));
        let mut measure_delay = |blocker| {
            backoffs.record_result(1.into(), blocker, Micros(0));
            (0..).find(|seconds| backoffs.list_blocked(Micros(seconds * 1_000_000)).count() == 0).unwrap()
        };
        assert_eq!([failure; 11].map(&mut measure_delay), [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!([None, failure, failure, Some(&Blocker::OrgIsBeingErased)].map(measure_delay), [0, 1, 2, 1]);
    }
}
