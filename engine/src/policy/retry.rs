//! The retry policy: a pure function from attempt results to a lane's next state.

use std::time::Duration;

use crate::clock::Micros;
use crate::model::{DeliveryId, EventId, FailedDelivery, Lane, NoticeKind, Progress, StopReason, TerminalFailure};
use crate::settings::DeliverySettings;

/// The delay before the next attempt after a local error.
const LOCAL_ERROR_DELAY: Duration = Duration::from_secs(1);

/// The outcome of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The receiver sent a response.
    Response { status: u16, retry_after: Option<Duration> },
    /// A timeout, a closed connection, a DNS or TLS error, or a refused address.
    NoResponse,
    /// The endpoint is no longer allowed to see the event, so nothing was sent.
    Hidden,
    /// Nothing was sent, because an earlier delivery was hidden and has no checkpoint yet. After a crash the earlier one
    /// might be visible again, and would arrive out of order.
    Deferred,
    /// An error on this node prevented the attempt. It doesn't count as the endpoint's failure.
    LocalError,
}

impl Outcome {
    /// Whether the next delivery may start before this outcome has a checkpoint.
    pub(crate) fn allows_next_delivery(self) -> bool {
        matches!(self, Self::Response { status: 200..300, .. } | Self::Hidden)
    }
}

/// The result of one attempt at a lane's front delivery.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttemptResult {
    pub(crate) position: u64,
    pub(crate) event_id: EventId,
    /// The lane's epoch when the attempt began.
    pub(crate) epoch: u64,
    pub(crate) ended_at: Micros,
    pub(crate) outcome: Outcome,
    /// A random value from -1 to 1, which is multiplied by the `jitter` setting to vary the next delay.
    pub(crate) jitter_factor: f64,
}

/// The lane's next state, and the notices to commit with it.
#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) progress: Progress,
    pub(crate) wait: Option<Duration>,
    pub(crate) failed: Vec<FailedDelivery>,
    pub(crate) notices: Vec<NoticeKind>,
}

/// Folds `results` over the stored `lane`. If a management call changes the lane before the checkpoint commits, the
/// same results are folded over the new state.
pub(crate) fn decide_progress(
    settings: &DeliverySettings,
    lane: &Lane,
    results: impl Iterator<Item = AttemptResult>,
) -> Decision {
    let mut decision = Decision { progress: lane.progress.clone(), ..Decision::default() };
    for result in results {
        // The delivery was skipped meanwhile, and the attempt doesn't undo that.
        if result.position != decision.progress.front {
            continue;
        }
        match result.outcome {
            Outcome::LocalError => decision.wait = Some(LOCAL_ERROR_DELAY),
            Outcome::Deferred => {}
            Outcome::Hidden => decision.end_delivery(TerminalFailure::Skipped),
            Outcome::Response { status: 200..300, .. } => decision.apply_success(settings),
            _ if result.epoch < lane.min_failure_epoch => decision.count_attempt(),
            _ => decision.apply_failure(settings, &result),
        }
    }
    decision
}

impl Decision {
    fn apply_success(&mut self, settings: &DeliverySettings) {
        if self.progress.failure_reported || self.progress.failure_count >= settings.warn_after {
            self.notices.push(NoticeKind::Recovered);
        }
        (self.progress.failure_count, self.progress.last_failed_at) = (0, None);
        (self.progress.is_responsive, self.progress.failure_reported) = (true, false);
        self.advance_front();
    }

    fn apply_failure(&mut self, settings: &DeliverySettings, result: &AttemptResult) {
        let delay = settings.retry_schedule.get(self.progress.attempt_count as usize);
        self.count_attempt();
        self.progress.failure_count = self.progress.failure_count.saturating_add(1);
        self.progress.last_failed_at = Some(result.ended_at);
        self.progress.is_responsive = result.outcome != Outcome::NoResponse;

        let retry_after = match result.outcome {
            Outcome::Response { status: 410, .. } => return self.stop_lane(StopReason::Gone),
            Outcome::Response { status: 429 | 503, retry_after } => retry_after,
            _ => None,
        };
        let jittered = delay.map(|delay| delay.mul_f64(1.0 + settings.jitter * result.jitter_factor));
        self.wait = jittered.max(retry_after.map(|wait| wait.min(settings.max_retry_after)));

        if self.progress.failure_count == settings.warn_after {
            self.progress.failure_reported = true;
            self.notices.push(NoticeKind::Failing { failures: self.progress.failure_count });
        }
        if delay.is_none() {
            let delivery_id = DeliveryId(result.position);
            self.notices.push(NoticeKind::Exhausted { delivery_id, event_id: result.event_id });
            self.end_delivery(TerminalFailure::Exhausted);
        }
        if self.progress.failure_count >= settings.pause_after {
            self.stop_lane(StopReason::Failures);
        }
    }

    /// Does nothing if the lane is already stopped, so an earlier manual pause is kept.
    fn stop_lane(&mut self, reason: StopReason) {
        if self.progress.stop_reason.is_none() {
            self.progress.stop_reason = Some(reason);
            self.progress.failure_reported = true;
            self.notices.push(NoticeKind::Stopped { reason });
        }
    }

    fn count_attempt(&mut self) {
        self.progress.attempt_count = self.progress.attempt_count.saturating_add(1);
    }

    fn end_delivery(&mut self, failure: TerminalFailure) {
        self.failed.push(FailedDelivery { position: self.progress.front, failure });
        self.advance_front();
    }

    fn advance_front(&mut self) {
        self.progress.front += 1;
        self.progress.attempt_count = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LaneAction;

    const EVENT_ID: EventId = EventId::from_bytes([1; 16]);

    fn create_lane(attempt_count: u32, failure_count: u32) -> Lane {
        let lane = Lane::new(1, None);
        Lane { back: 10, progress: Progress { attempt_count, failure_count, ..lane.progress }, ..lane }
    }

    fn create_result(position: u64, status: u16, retry_after: Option<u64>) -> AttemptResult {
        let outcome = Outcome::Response { status, retry_after: retry_after.map(Duration::from_secs) };
        AttemptResult { position, event_id: EVENT_ID, epoch: 0, ended_at: Micros(7), outcome, jitter_factor: 0.0 }
    }

    fn decide_with_defaults(lane: Lane, results: &[AttemptResult]) -> Decision {
        decide_progress(&DeliverySettings::default(), &lane, results.iter().copied())
    }

    fn get_wait_seconds(decision: &Decision) -> Option<u64> {
        decision.wait.map(|wait| wait.as_secs())
    }

    #[test]
    fn jitter_varies_a_delay_by_a_fifth_either_way() {
        let waits = [-1.0, 0.0, 1.0].map(|jitter_factor| {
            let result = AttemptResult { jitter_factor, ..create_result(1, 500, None) };
            get_wait_seconds(&decide_with_defaults(create_lane(1, 1), &[result]))
        });
        assert_eq!(waits, [Some(240), Some(300), Some(360)]);
    }

    #[test]
    fn the_longer_of_the_backoff_and_retry_after_applies_up_to_a_day() {
        let get_wait = |status, retry_after| {
            get_wait_seconds(&decide_with_defaults(create_lane(0, 0), &[create_result(1, status, Some(retry_after))]))
        };
        assert_eq!(get_wait(429, 5), Some(60));
        assert_eq!(get_wait(503, 600), Some(600));
        assert_eq!(get_wait(429, u64::MAX), Some(86_400));
        assert_eq!(get_wait(500, 600), Some(60));
    }

    #[test]
    fn the_ninth_failure_exhausts_and_its_retry_after_delays_the_next_delivery() {
        let decision = decide_with_defaults(create_lane(8, 8), &[create_result(1, 429, Some(30))]);
        assert_eq!((decision.progress.front, decision.progress.attempt_count), (2, 0));
        assert_eq!(get_wait_seconds(&decision), Some(30));
        assert_eq!(decision.failed, [FailedDelivery { position: 1, failure: TerminalFailure::Exhausted }]);
        assert_eq!(decision.notices, [NoticeKind::Exhausted { delivery_id: DeliveryId(1), event_id: EVENT_ID }]);
    }

    #[test]
    fn a_410_disables_and_never_exhausts() {
        let decision = decide_with_defaults(create_lane(8, 9), &[create_result(1, 410, None)]);
        assert_eq!((decision.progress.front, decision.progress.stop_reason), (1, Some(StopReason::Gone)));
        assert_eq!(decision.notices, [NoticeKind::Stopped { reason: StopReason::Gone }]);
    }

    #[test]
    fn a_failure_from_before_a_resume_only_increments_the_attempt_count() {
        let paused = create_lane(2, 2).apply_action(LaneAction::Pause).unwrap();
        let resumed = paused.apply_action(LaneAction::Resume).unwrap();
        let decision = decide_with_defaults(resumed.clone(), &[create_result(1, 410, None)]);
        assert_eq!((decision.progress, decision.wait), (Progress { attempt_count: 3, ..resumed.progress }, None));
    }

    #[test]
    fn an_attempt_undoes_neither_a_skip_nor_a_pause() {
        let skipped = create_lane(0, 0).apply_action(LaneAction::Skip(1)).unwrap();
        let paused = skipped.apply_action(LaneAction::Pause).unwrap();
        let gone = AttemptResult { epoch: 2, ..create_result(3, 410, None) };
        let decision = decide_with_defaults(paused, &[create_result(1, 200, None), create_result(2, 200, None), gone]);
        assert_eq!((decision.progress.front, decision.progress.stop_reason), (3, Some(StopReason::Manual)));
        assert_eq!(decision.notices, []);
    }

    #[test]
    fn a_local_error_delays_the_lane_without_counting_a_failure() {
        let result = AttemptResult { outcome: Outcome::LocalError, ..create_result(1, 0, None) };
        let decision = decide_with_defaults(create_lane(1, 9), &[result]);
        assert_eq!((decision.progress, decision.wait), (create_lane(1, 9).progress, Some(LOCAL_ERROR_DELAY)));
    }
}
