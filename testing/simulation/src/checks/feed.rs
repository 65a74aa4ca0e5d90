//! Invariants of the event feed.

use super::{CheckResult, Run};
use crate::scenario::RETENTION;
use crate::time::SimTime;

pub(super) fn check_events_are_stored_once(run: &Run) -> CheckResult {
    let positions = run.get_feed_positions();
    for publish in &run.history.publishes {
        let found: Vec<_> = publish.events.clone().filter_map(|index| positions.get(&index)).flatten().collect();
        let is_complete = found.len() == publish.events.len() && found.is_sorted();
        let is_aborted = found.is_empty() && publish.acknowledged == SimTime::NEVER;
        ensure!(is_complete || is_aborted, "{publish:?} is at feed positions {found:?}");
    }
    for (key, event) in &run.store.feed {
        let last_seen = run.store.last_seen[key];
        let is_expired = last_seen.duration_since(event.published_at) >= RETENTION && run.scenario.has_pruning;
        ensure!(is_expired || last_seen == run.store.copied_at, "{key:?} was pruned within the retention");
    }
    Ok(())
}

pub(super) fn check_feed_order(run: &Run) -> CheckResult {
    let (positions, publishes) = (run.get_feed_positions(), run.history.publishes.iter());
    let stored: Vec<_> = publishes.filter_map(|call| Some(call).zip(positions.get(&call.events.start))).collect();
    for (first, first_position) in &stored {
        for (second, second_position) in &stored {
            let is_later = first.org == second.org && first.acknowledged < second.started;
            ensure!(!is_later || first_position < second_position, "{second:?} precedes {first:?} in the feed");
        }
    }
    let feed = run.store.feed.iter().filter(|(key, _)| key.org == 0).map(|(_, event)| &event.row.id);
    ensure!(feed.eq(&run.history.polled_ids), "the poller read {:?}", run.history.polled_ids);
    Ok(())
}
