//! A lane: one endpoint's queue, kept as a log of deliveries and a cursor into it.
//!
//! Strict order means that only the front delivery ever has retry state, so a [`Lane`] is all that changes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{DeliveryStatus, EndpointId, OrgId, StopReason};
use crate::clock::Micros;

/// Names a lane.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneId {
    /// The endpoint's organisation.
    pub org: OrgId,
    /// The endpoint. No two organisations use the same id.
    pub endpoint: EndpointId,
}

/// A lane's state. Deliveries have positions from 1, which are also their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    /// Raised by every [`LaneAction`] and every change of the endpoint, so that the lease's holder notices them.
    pub epoch: u64,
    /// The epoch of the last resume, skip or change of URL. An attempt that began earlier can't count as a failure.
    pub min_failure_epoch: u64,
    /// What the lease's holder writes.
    pub progress: Progress,
    /// The end of the present wait.
    pub not_before: Option<Micros>,
    /// The position that the next delivery gets.
    pub back: u64,
    /// The sequence number that the next new event gets.
    pub next_sequence: u64,
}

/// How far a lane has come. The engine decides it, and a store keeps it whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredProgress", into = "StoredProgress")]
pub struct Progress {
    /// The position of the first unfinished delivery.
    pub front: u64,
    /// The attempts made at that delivery.
    pub attempt_count: u32,
    /// Failed attempts in a row.
    pub failure_count: u32,
    /// Why the lane is not active.
    pub stop_reason: Option<StopReason>,
    /// Whether the last attempt got a response. Such lanes come first when sockets are short.
    pub is_responsive: bool,
    /// When the last failure was, while `failures` is above zero.
    pub last_failed_at: Option<Micros>,
    /// Whether the host has been notified that the endpoint is failing or stopped, and not yet that it has recovered.
    pub failure_reported: bool,
}

/// The serialised form of [`Progress`]. In format 1 `flags` is the boolean `answered`, which postcard encodes alike.
#[derive(Serialize, Deserialize)]
struct StoredProgress {
    front: u64,
    attempts: u32,
    failures: u32,
    stopped: Option<StopReason>,
    flags: u8,
    last_failed_at: Option<Micros>,
}

const ANSWERED_FLAG: u8 = 1;
const FAILURE_REPORTED_FLAG: u8 = 2;

impl From<Progress> for StoredProgress {
    fn from(progress: Progress) -> Self {
        let Progress {
            front,
            attempt_count: attempts,
            failure_count: failures,
            stop_reason: stopped,
            is_responsive: answered,
            last_failed_at,
            failure_reported,
        } = progress;
        let flags = (u8::from(answered) * ANSWERED_FLAG) | (u8::from(failure_reported) * FAILURE_REPORTED_FLAG);
        Self { front, attempts, failures, stopped, flags, last_failed_at }
    }
}

impl From<StoredProgress> for Progress {
    fn from(StoredProgress { front, attempts, failures, stopped, flags, last_failed_at }: StoredProgress) -> Self {
        let (answered, failure_reported) = (flags & ANSWERED_FLAG != 0, flags & FAILURE_REPORTED_FLAG != 0);
        Self {
            front,
            attempt_count: attempts,
            failure_count: failures,
            stop_reason: stopped,
            is_responsive: answered,
            last_failed_at,
            failure_reported,
        }
    }
}

/// One delivery in a lane. It never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryRow {
    /// Its place in the lane, and its id.
    pub position: u64,
    /// The number that the receiver sees.
    pub sequence: u64,
    /// The event's position in the organisation's feed.
    pub event_position: u64,
}

/// How a delivery ended, if it didn't succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TerminalFailure {
    /// Its last attempt failed.
    Exhausted,
    /// It was skipped.
    Skipped,
}

impl TerminalFailure {
    /// The way of giving up that has this status, if any.
    pub fn from_status(status: DeliveryStatus) -> Option<Self> {
        [Self::Exhausted, Self::Skipped].into_iter().find(|&gave_up| status == gave_up.into())
    }
}

impl From<TerminalFailure> for DeliveryStatus {
    fn from(gave_up: TerminalFailure) -> Self {
        match gave_up {
            TerminalFailure::Exhausted => Self::Exhausted,
            TerminalFailure::Skipped => Self::Skipped,
        }
    }
}

/// Something that a person does to a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneAction {
    /// Stops sending.
    Pause,
    /// Starts sending at once, with no failures counted.
    Resume,
    /// Gives up the front delivery, which must be at this position.
    Skip(u64),
    /// Ends the wait of the front delivery, which must be at this position.
    TryNow(u64),
    /// Ends the wait, or the pause for failures, that a failure at or after this time began.
    Recover(Micros),
}

impl Lane {
    /// An empty lane.
    pub fn new(first_sequence: u64, stopped: Option<StopReason>) -> Self {
        let progress = Progress {
            front: 1,
            attempt_count: 0,
            failure_count: 0,
            stop_reason: stopped,
            is_responsive: false,
            last_failed_at: None,
            failure_reported: false,
        };
        Self { epoch: 0, min_failure_epoch: 0, progress, not_before: None, back: 1, next_sequence: first_sequence }
    }

    /// The positions of the unfinished deliveries.
    pub fn get_pending_range(&self) -> Range<u64> {
        self.progress.front..self.back
    }

    /// Whether it is active and has an unfinished delivery.
    pub fn has_work(&self) -> bool {
        self.progress.stop_reason.is_none() && !self.get_pending_range().is_empty()
    }

    /// Whether it is active, with no failure counted and nothing to send.
    pub fn is_idle(&self) -> bool {
        self.progress.stop_reason.is_none() && self.progress.failure_count == 0 && self.get_pending_range().is_empty()
    }

    /// Whether new deliveries are queued. A disabled lane takes none.
    pub fn is_open(&self) -> bool {
        self.progress.stop_reason != Some(StopReason::Gone)
    }

    /// Queues the event at this feed position: under the `sequence` that it had here before, or else the next one.
    pub fn push_delivery(&mut self, event: u64, sequence: Option<u64>) -> DeliveryRow {
        let row = DeliveryRow {
            position: self.back,
            sequence: sequence.unwrap_or(self.next_sequence),
            event_position: event,
        };
        self.back += 1;
        self.next_sequence += u64::from(sequence.is_none());
        row
    }

    /// The status of the delivery at `position`, given whether it was given up.
    pub fn get_delivery_status(&self, position: u64, gave_up: Option<TerminalFailure>) -> DeliveryStatus {
        match gave_up {
            Some(gave_up) => gave_up.into(),
            None if position >= self.progress.front => DeliveryStatus::Pending,
            None => DeliveryStatus::Succeeded,
        }
    }

    /// Notes that the endpoint has changed.
    pub fn increment_epoch(&mut self, pardon: bool) {
        self.epoch += 1;
        if pardon {
            self.min_failure_epoch = self.epoch;
        }
    }

    /// The lane after `action`, or `None` if the action doesn't fit it.
    #[must_use]
    pub fn apply_action(mut self, action: LaneAction) -> Option<Self> {
        let front = self.get_pending_range().next();
        let is_front = |position| front == Some(position);
        match action {
            LaneAction::Pause => {
                self.progress.stop_reason = Some(StopReason::Manual);
                self.increment_epoch(false);
            }
            // Resuming what is active must not cut short a Retry-After.
            LaneAction::Resume if self.progress.stop_reason.is_none() => {}
            LaneAction::Resume => {
                let failure_reported =
                    self.progress.failure_reported || self.progress.stop_reason != Some(StopReason::Manual);
                self.progress = Progress {
                    stop_reason: None,
                    failure_count: 0,
                    last_failed_at: None,
                    failure_reported,
                    ..self.progress
                };
                self.not_before = None;
                self.increment_epoch(true);
            }
            LaneAction::Skip(position) if is_front(position) => {
                self.progress = Progress { front: position + 1, attempt_count: 0, ..self.progress };
                self.not_before = None;
                self.increment_epoch(true);
            }
            LaneAction::TryNow(position) if is_front(position) && self.is_open() => {
                self.not_before = None;
                self.increment_epoch(false);
            }
            LaneAction::Recover(since) if self.progress.last_failed_at >= Some(since) => {
                match self.progress.stop_reason {
                    Some(StopReason::Failures) => return self.after(LaneAction::Resume),
                    None if self.not_before.take().is_some() => self.increment_epoch(false),
                    _ => return None,
                }
            }
            LaneAction::Skip(_) | LaneAction::TryNow(_) | LaneAction::Recover(_) => return None,
        }
        Some(self)
    }
}
