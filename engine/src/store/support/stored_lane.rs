//! The stored form of a lane.

use serde::{Deserialize, Serialize};

use crate::clock::Micros;
use crate::model::{Lane, Progress, StopReason};

const RESPONSIVE_FLAG: u8 = 1;
const FAILURE_REPORTED_FLAG: u8 = 2;

/// A serialisable [`Lane`], for a backend that stores a lane as one value. Its fields and their order never change.
///
/// With postcard it also decodes version 1, in which `flags` is a boolean with the meaning of its lowest bit.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredLaneV2 {
    epoch: u64,
    min_failure_epoch: u64,
    front: u64,
    attempt_count: u32,
    failure_count: u32,
    stop_reason: Option<StopReason>,
    flags: u8,
    last_failed_at: Option<Micros>,
    not_before: Option<Micros>,
    back: u64,
    next_sequence: u64,
}

impl From<&Lane> for StoredLaneV2 {
    fn from(Lane { epoch, min_failure_epoch, progress, not_before, back, next_sequence }: &Lane) -> Self {
        let responsive_flag = u8::from(progress.is_responsive) * RESPONSIVE_FLAG;
        Self {
            epoch: *epoch,
            min_failure_epoch: *min_failure_epoch,
            front: progress.front,
            attempt_count: progress.attempt_count,
            failure_count: progress.failure_count,
            stop_reason: progress.stop_reason,
            flags: responsive_flag | (u8::from(progress.failure_reported) * FAILURE_REPORTED_FLAG),
            last_failed_at: progress.last_failed_at,
            not_before: *not_before,
            back: *back,
            next_sequence: *next_sequence,
        }
    }
}

impl From<StoredLaneV2> for Lane {
    fn from(stored: StoredLaneV2) -> Self {
        let progress = Progress {
            front: stored.front,
            attempt_count: stored.attempt_count,
            failure_count: stored.failure_count,
            stop_reason: stored.stop_reason,
            is_responsive: stored.flags & RESPONSIVE_FLAG != 0,
            last_failed_at: stored.last_failed_at,
            failure_reported: stored.flags & FAILURE_REPORTED_FLAG != 0,
        };
        let StoredLaneV2 { epoch, min_failure_epoch, not_before, back, next_sequence, .. } = stored;
        Self { epoch, min_failure_epoch, progress, not_before, back, next_sequence }
    }
}
