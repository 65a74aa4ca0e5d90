//! Invariants about the effects of responses: final statuses, retry delays and notices.

use std::collections::BTreeSet;

use hookwright::{DeliveryStatus, NoticeKind};

use super::access::PROPAGATION_DELAY;
use super::{CheckResult, Run};
use crate::history::Attempt;
use crate::history::Operation::{ChangeUrl, Delete, Redeliver, Resume, RetryNow, SetMemberRole, Skip};
use crate::scenario::{JITTER, RETRY_SCHEDULE};
use crate::store_history::FeedKey;
use crate::time::SimTime;

pub(super) fn check_final_statuses(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, lane| {
        for (&position, row) in &lane.log {
            let is_for_row = |attempt: &&Attempt| (attempt.position, attempt.event_id) == (position, row.event_id);
            let mut results = endpoint.attempts.iter().filter(is_for_row).map(Attempt::is_success);
            let object_id =
                &run.store.feed[&FeedKey { org: endpoint.org, position: row.delivery.event_position }].row.object.id;
            let is_admin_only = object_id.parse().map_or(true, |index: usize| run.history.events[index].admin_only);
            let may_be_hidden = is_admin_only && endpoint.has_call(SetMemberRole);
            let has_cause = match row.status {
                DeliveryStatus::Succeeded => results.any(|is_success| is_success),
                DeliveryStatus::Exhausted => results.filter(|is_success| !is_success).count() > RETRY_SCHEDULE.len(),
                DeliveryStatus::Skipped => endpoint.has_call(Skip(position)) || may_be_hidden,
                _ => true,
            };
            ensure!(has_cause, "delivery {position} is {:?} without a cause", row.status);
        }
        Ok(())
    })
}

/// An attempt that was never recorded, as after a crash, imposes no delay.
pub(super) fn check_retry_delays(run: &Run) -> CheckResult {
    let clears_delay = |operation| matches!(operation, Resume | Skip(_) | Redeliver(_) | ChangeUrl | RetryNow);
    run.check_each_endpoint(|endpoint, lane| {
        let mut failure_count = 0;
        for [attempt, next] in endpoint.attempts.array_windows() {
            let oldest_view = SimTime { elapsed: attempt.started.elapsed.saturating_sub(PROPAGATION_DELAY), step: 0 };
            let mut log_entries = lane.log.get(&attempt.position).into_iter().flat_map(|row| &row.attempts);
            let is_logged = log_entries.any(|entry| entry.ends_with(attempt.format_response_body().as_bytes()));
            if attempt.is_success() || endpoint.has_call_between(clears_delay, oldest_view, next.started) {
                failure_count = 0;
            } else if !run.scenario.can_lose_lease() || is_logged {
                failure_count += 1;
                ensure!(attempt.status != Some(410), "{next:?} started after a 410");
                ensure!(failure_count < run.scenario.pause_after, "{next:?} started after {failure_count} failures");
                ensure!(next.started.elapsed >= attempt.not_before, "{next:?} ignored the Retry-After of {attempt:?}");
                let delay = RETRY_SCHEDULE.get(attempt.number - 1).copied().unwrap_or_default().mul_f64(1.0 - JITTER);
                ensure!(next.started.elapsed >= attempt.ended.elapsed + delay, "{next:?} is too close to {attempt:?}");
            }
        }
        Ok(())
    })
}

pub(super) fn check_stop_notices(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, lane| {
        let (id, stop_count) = (endpoint.id.unwrap(), lane.stops.len());
        let notices = run.history.notices.iter().filter(|notice| matches!(notice.kind, NoticeKind::Stopped { .. }));
        let ids: BTreeSet<_> = notices.filter(|notice| notice.endpoint_id == id).map(|notice| notice.id).collect();
        let (notice_count, object_id) = (ids.len(), id.to_string());
        let event_count = run.store.feed.values().filter(|event| event.row.object.id == object_id).count();
        let is_one_each = notice_count == stop_count && event_count == stop_count;
        ensure!(is_one_each, "{stop_count} stops produced {notice_count} notices and {event_count} events");
        Ok(())
    })
}

pub(super) fn check_lanes_are_drained(run: &Run) -> CheckResult {
    run.check_each_endpoint(|endpoint, lane| {
        let pending = lane.log.values().find(|row| row.status == DeliveryStatus::Pending);
        ensure!(endpoint.has_call(Delete) || pending.is_none(), "{pending:?} is still pending");
        Ok(())
    })
}
