//! A lane's unrecorded attempts, and the [`Checkpoint`] that writes them to the store.

use tokio::time::Instant;

use crate::delivery::FinishedAttempt;
use crate::model::NoticeKind;
use crate::policy::{AttemptResult, Decision, Outcome, decide_progress};
use crate::settings::DeliverySettings;
use crate::store::{AttemptRow, AttemptedDelivery, Checkpoint, Lane, Lease, LeaseChange};

pub(crate) struct PlannedCheckpoint {
    pub(crate) checkpoint: Checkpoint,
    /// Not yet encoded into `checkpoint.outbox`.
    pub(crate) notices: Vec<NoticeKind>,
}

#[derive(Default)]
pub(super) struct CheckpointQueue {
    unrecorded: Vec<FinishedAttempt>,
    /// The length of the prefix of `unrecorded` that the checkpoint in flight covers.
    in_flight_count: usize,
    last_checkpoint_number: u64,
    pub(super) due_at: Option<Instant>,
}

impl CheckpointQueue {
    pub(super) fn push_attempt(&mut self, attempt: FinishedAttempt, next_tick: Instant) {
        self.due_at.get_or_insert(next_tick);
        self.unrecorded.push(attempt);
    }

    pub(super) fn get_last_outcome(&self) -> Option<Outcome> {
        self.unrecorded.last().map(|attempt| attempt.result.outcome)
    }

    pub(super) fn is_full(&self, settings: &DeliverySettings) -> bool {
        self.unrecorded.len() >= settings.max_unrecorded
    }

    /// A checkpoint starts at half of `max_unrecorded`, so that attempts can continue while it is in flight.
    pub(super) fn is_half_full(&self, settings: &DeliverySettings) -> bool {
        self.unrecorded.len() * 2 >= settings.max_unrecorded
    }

    /// Applies the retry policy to `lane` for all unrecorded attempts. They stay queued until the store confirms them.
    pub(super) fn start_checkpoint(
        &mut self,
        lease: &Lease,
        lane: &Lane,
        lease_change: LeaseChange,
        settings: &DeliverySettings,
    ) -> PlannedCheckpoint {
        self.last_checkpoint_number += 1;
        (self.in_flight_count, self.due_at) = (self.unrecorded.len(), None);
        let results = self.unrecorded.iter().map(|attempt| attempt.result);
        let Decision { progress, wait, failed, notices } = decide_progress(settings, lane, results.clone());
        let attempted =
            results.map(|AttemptResult { position, event_id, .. }| AttemptedDelivery { position, event_id });
        let attempts = self.unrecorded.iter().filter_map(|FinishedAttempt { result, log_entry }| {
            Some(AttemptRow { position: result.position, encoded: log_entry.clone()? })
        });
        let checkpoint = Checkpoint {
            lease: lease.clone(),
            number: self.last_checkpoint_number,
            expected_epoch: lane.epoch,
            expected_front: lane.progress.front,
            attempted: attempted.collect(),
            progress,
            wait,
            attempts: attempts.collect(),
            failed,
            outbox: Vec::new(),
            lease_change,
        };
        PlannedCheckpoint { checkpoint, notices }
    }

    pub(super) fn confirm_checkpoint(&mut self) {
        self.unrecorded.drain(..std::mem::take(&mut self.in_flight_count));
    }
}
