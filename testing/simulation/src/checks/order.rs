//! Invariants of delivery order and duplicates.

use std::collections::{BTreeMap, BTreeSet};

use hookwright::DeliveryStatus::{Exhausted, Skipped};

use super::{CheckResult, Run};
use crate::history::Operation::{Delete, Redeliver, Replay};

pub(super) fn check_attempts_do_not_overlap(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, _| {
        for [first, second] in endpoint.attempts.array_windows() {
            ensure!(first.ended < second.started, "{second:?} started during {first:?}");
        }
        Ok(())
    })
}

pub(super) fn check_first_attempt_order(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, lane| {
        let (mut attempted, mut succeeded) = (BTreeSet::new(), BTreeSet::new());
        for attempt in &endpoint.attempts {
            let highest = attempted.last().copied().unwrap_or(0);
            let is_first = attempted.insert(attempt.position);
            ensure!(!is_first || attempt.position > highest, "{attempt:?} started after delivery {highest}");
            for (position, row) in lane.log.range(highest.min(attempt.position)..attempt.position) {
                let is_finished = succeeded.contains(position) || matches!(row.status, Exhausted | Skipped);
                // The last skips of a deleted lane may never have been recorded.
                ensure!(is_finished || endpoint.has_call(Delete), "{attempt:?} overtook delivery {position}");
            }
            succeeded.extend(attempt.is_success().then_some(attempt.position));
        }
        Ok(())
    })
}

pub(super) fn check_duplicates(run: &Run) -> CheckResult {
    let max_unrecorded = run.scenario.max_unrecorded as u64;
    run.check_each_endpoint(|endpoint, lane| {
        let (mut highest, mut succeeded) = (0, BTreeSet::new());
        for attempt in &endpoint.attempts {
            highest = attempt.position.max(highest);
            ensure!(highest - attempt.position < max_unrecorded, "{attempt:?} started after delivery {highest}");
            let is_duplicate = succeeded.contains(&attempt.position);
            ensure!(!is_duplicate || run.scenario.can_lose_lease(), "{attempt:?} repeats a success without a fault");
            succeeded.extend(attempt.is_success().then_some(attempt.position));

            let logged = lane.log.get(&attempt.position).map(|row| (row.event_id, row.delivery.sequence));
            ensure!(logged == Some((attempt.event_id, attempt.sequence)), "{attempt:?} is logged as {logged:?}");
        }
        Ok(())
    })
}

pub(super) fn check_sequence_numbers(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, lane| {
        let has_replay = endpoint.has_call(Replay);
        let redelivery_count = endpoint.calls.iter().filter(|call| matches!(call.operation, Redeliver(_))).count();
        let mut sequences = BTreeMap::new();
        for row in lane.log.values().map(|row| row.delivery) {
            let (next, last_event) = (sequences.len() as u64 + 1, sequences.keys().next_back().copied());
            let expected = *sequences.entry(row.event_position).or_insert(next);
            ensure!(row.sequence == expected, "{row:?} should have sequence number {expected}");
            let is_in_feed_order = Some(row.event_position) > last_event;
            ensure!(expected < next || has_replay || is_in_feed_order, "{row:?} is not in feed order");
        }
        ensure!(has_replay || lane.log.len() <= sequences.len() + redelivery_count, "an event was queued twice");
        Ok(())
    })
}
