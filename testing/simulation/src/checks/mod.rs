//! The engine's guarantees, as invariants of a finished run.

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

mod access;
mod feed;
mod order;
mod outcomes;
mod rewind;

use std::collections::BTreeMap;

use crate::Run;
use crate::history::Endpoint;
use crate::store_history::LaneHistory;

/// The error describes the violation.
type CheckResult = Result<(), String>;
type Check = fn(&Run) -> CheckResult;

const INVARIANTS: [(&str, Check); 14] = [
    ("an acknowledged event is in the feed once", feed::check_events_are_stored_once),
    ("the feed is in publication order, and its cursor skips nothing", feed::check_feed_order),
    ("an event is queued for each matching endpoint", access::check_events_are_queued),
    ("an endpoint receives only events that it is authorised for", access::check_attempts_are_authorised),
    ("a pause or deletion applies immediately, and on other nodes within 1 s", access::check_pause_and_deletion),
    ("at most one request per endpoint is in flight", order::check_attempts_do_not_overlap),
    ("first attempts are in order", order::check_first_attempt_order),
    ("duplicates stay within max_unrecorded", order::check_duplicates),
    ("sequence numbers are in feed order", order::check_sequence_numbers),
    ("a delivery's final status has a cause", outcomes::check_final_statuses),
    ("no retry starts early", outcomes::check_retry_delays),
    ("each automatic stop has one notice", outcomes::check_stop_notices),
    ("every lane drains after the fault phase", outcomes::check_lanes_are_drained),
    ("the store is fenced only after a rewind", rewind::check_no_needless_fence),
];

/// The invariants of a run with a rewind, which reverts progress, retry delays and stops.
const REWIND_INVARIANTS: [(&str, Check); 7] = [
    ("an event acknowledged outside the lost interval is in the feed once", feed::check_events_are_stored_once),
    ("such an event is queued for each matching endpoint", access::check_events_are_queued),
    ("an endpoint receives only events that it is authorised for", access::check_attempts_are_authorised),
    ("a delivery's final status has a cause", outcomes::check_final_statuses),
    ("every lane drains after the fault phase", outcomes::check_lanes_are_drained),
    ("no feed position is reused after the rewind is detected", rewind::check_feed_positions),
    ("no sequence number is reused after the rewind is detected", rewind::check_sequence_reuse),
];

impl Run {
    /// Checks the run against the engine's guarantees.
    ///
    /// # Errors
    /// The name of the first violated invariant, and the violation.
    pub fn check_invariants(&self) -> Result<(), String> {
        let checks = if self.history.rewind.is_some() { &REWIND_INVARIANTS[..] } else { &INVARIANTS };
        checks.iter().try_for_each(|(name, check)| check(self).map_err(|violation| format!("{name}: {violation}")))
    }

    /// Calls `check` with each endpoint's observed history and its stored history.
    fn check_each_endpoint(&self, check: impl Fn(&Endpoint, &LaneHistory) -> CheckResult) -> CheckResult {
        for (index, endpoint) in self.history.endpoints.iter().enumerate() {
            match endpoint.id.and_then(|id| self.store.lanes.get(&id)) {
                Some(lane) => check(endpoint, lane).map_err(|violation| format!("endpoint {index}: {violation}"))?,
                None => ensure!(self.history.rewind.is_some(), "endpoint {index} was never stored"),
            }
        }
        Ok(())
    }

    /// Maps each index of `History::events` to the feed positions at which that event is stored.
    fn get_feed_positions(&self) -> BTreeMap<usize, Vec<u64>> {
        let mut positions = BTreeMap::<_, Vec<_>>::new();
        for event in self.store.feed.values() {
            if let Ok(index) = event.row.object.id.parse() {
                positions.entry(index).or_default().push(event.position);
            }
        }
        positions
    }
}
