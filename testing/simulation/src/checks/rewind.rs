//! Invariants of feed positions and sequence numbers after a store rewind.

use std::collections::BTreeMap;

use hookwright::store::StoredEvent;

use super::{CheckResult, Run};
use crate::history::{Operation, Rewind};
use crate::scenario::Scenario;
use crate::store_history::FeedKey;

fn is_before_fence(rewind: &Rewind, event: &StoredEvent) -> bool {
    rewind.fenced_at.is_none_or(|fenced_at| event.published_at <= fenced_at)
}

/// Until some node detects the rewind, a node that lost none of its own writes may reuse a number. A single node that
/// has received the reply to each of its writes detects the rewind with its first append.
fn may_reuse_numbers(scenario: &Scenario, rewind: &Rewind, event: &StoredEvent) -> bool {
    (scenario.node_count > 1 || scenario.has_restarts || scenario.can_lose_lease()) && is_before_fence(rewind, event)
}

pub(super) fn check_feed_positions(run: &Run) -> CheckResult {
    let Some(rewind) = &run.history.rewind else { return Ok(()) };
    let highest_before = rewind.store_before.feed.keys().rfind(|key| key.org == 0).map_or(0, |key| key.position);
    for (key, event) in &run.store.feed {
        let may_reuse = may_reuse_numbers(&run.scenario, rewind, event);
        let is_reused = rewind.store_before.feed.get(key).is_some_and(|earlier| earlier.row.id != event.row.id);
        ensure!(!is_reused || may_reuse, "{key:?} was used for two events");
        let is_polled = key.org != 0 || run.history.polled_ids.contains(&event.row.id);
        ensure!(is_polled || (key.position <= highest_before && may_reuse), "the poller missed {key:?}");
    }
    Ok(())
}

pub(super) fn check_sequence_reuse(run: &Run) -> CheckResult {
    let Some(rewind) = &run.history.rewind else { return Ok(()) };
    run.check_each_endpoint(|endpoint, lane| {
        let earlier_lane = endpoint.id.and_then(|id| rewind.store_before.lanes.get(&id));
        let earlier_log = earlier_lane.into_iter().flat_map(|lane| lane.log.values());
        let earlier_ids: BTreeMap<_, _> = earlier_log.map(|row| (row.delivery.sequence, row.event_id)).collect();
        for row in lane.log.values() {
            let is_reused = earlier_ids.get(&row.delivery.sequence).is_some_and(|id| *id != row.event_id);
            let event = &run.store.feed[&FeedKey { org: endpoint.org, position: row.delivery.event_position }];
            // A replay assigns numbers without an append, so no watermark covers them.
            let may_be_replayed = endpoint.has_call(Operation::Replay) && is_before_fence(rewind, event);
            let may_reuse = may_be_replayed || may_reuse_numbers(&run.scenario, rewind, event);
            ensure!(!is_reused || may_reuse, "{row:?} reuses its sequence number");
        }
        Ok(())
    })
}

pub(super) fn check_no_needless_fence(run: &Run) -> CheckResult {
    ensure!(!run.history.counters.contains_key("fences"), "the store was fenced without a rewind");
    Ok(())
}
