//! Invariants about which endpoints receive an event.

use std::time::Duration;

use hookwright::StopReason;

use super::{CheckResult, Run};
use crate::history::Operation::{self, Create, Delete, Pause, Resume, SetAdminRole, SetMemberRole};
use crate::history::{Attempt, Endpoint};
use crate::time::SimTime;

/// The maximum time that a management change takes to apply on other nodes.
pub(super) const PROPAGATION_DELAY: Duration = Duration::from_secs(1);

pub(super) fn check_events_are_queued(run: &Run) -> CheckResult {
    let positions = run.get_feed_positions();
    run.check_each_endpoint(|endpoint, lane| {
        let acknowledged = run.history.publishes.iter().filter(|publish| publish.acknowledged != SimTime::NEVER);
        for publish in acknowledged.filter(|publish| publish.org == endpoint.org) {
            let (from, to) = (publish.started, publish.acknowledged);
            let find_calls = |done, undo| endpoint.find_effective_calls(done, Some(undo), to);
            let holds = |done, undo| find_calls(done, undo).iter().any(|call| call.ended < from);
            let is_admin = holds(Create, SetMemberRole) || holds(SetAdminRole, SetMemberRole);
            let mut disabled = lane.stops.iter().filter(|stop| stop.reason == StopReason::Gone);
            let may_be_disabled = disabled.any(|stop| stop.interval.start < to && from < stop.interval.end);
            for index in publish.events.clone().filter(|_| holds(Create, Delete) && !may_be_disabled) {
                let event = &run.history.events[index];
                let matches = endpoint.mask.matches(&event.kind.parse().unwrap()) && (is_admin || !event.admin_only);
                let is_queued = || lane.log.values().any(|row| positions[&index] == [row.delivery.event_position]);
                ensure!(!matches || is_queued(), "event {index} of {publish:?} was not queued");
            }
        }
        Ok(())
    })
}

pub(super) fn check_attempts_are_authorised(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, _| {
        for attempt in &endpoint.attempts {
            let event = attempt.event_index.map(|index| &run.history.events[index]);
            let kind = event.map_or("webhook.endpoint_disabled", |event| event.kind).parse().unwrap();
            ensure!(event.is_none_or(|event| event.org == endpoint.org), "{attempt:?} is another organisation's");
            ensure!(endpoint.mask.matches(&kind), "{attempt:?} doesn't match the endpoint's mask");
            let is_member = has_propagated(endpoint, SetMemberRole, Some(SetAdminRole), attempt);
            ensure!(!is_member || event.is_some_and(|event| !event.admin_only), "{attempt:?} is admin-only");
        }
        Ok(())
    })
}

pub(super) fn check_pause_and_deletion(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, lane| {
        ensure!(!lane.stops.iter().any(|stop| stop.was_paused), "an automatic stop replaced a manual pause");
        for attempt in &endpoint.attempts {
            ensure!(!has_propagated(endpoint, Pause, Some(Resume), attempt), "{attempt:?} started while paused");
            ensure!(!has_propagated(endpoint, Delete, None, attempt), "{attempt:?} started after the deletion");
        }
        Ok(())
    })
}

/// Whether `operation` must have been in effect on the node that started `attempt`, unless `undo` may have reverted it.
fn has_propagated(endpoint: &Endpoint, operation: Operation, undo: Option<Operation>, attempt: &Attempt) -> bool {
    endpoint.find_effective_calls(operation, undo, attempt.started).iter().any(|call| {
        (call.process_id == attempt.process_id && call.ended < attempt.started)
            || call.ended.elapsed.saturating_add(PROPAGATION_DELAY) <= attempt.started.elapsed
    })
}
