//! Queries and pages of a lane's delivery log.

use std::ops::Range;

use bytes::Bytes;
use derive_new::new;

use crate::model::{DeliveryRow, DeliveryStatus, EventId, EventType, Lane, TerminalFailure};

/// A delivery with its attempts.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct LogRow {
    pub delivery: DeliveryRow,
    pub event_id: EventId,
    pub event_type: EventType,
    /// The result of [`Lane::get_delivery_status`].
    pub status: DeliveryStatus,
    /// Its encoded attempts, in the order in which they were written.
    pub attempts: Vec<Bytes>,
}

/// Selects a page of a lane's deliveries.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct LogQuery {
    /// Only positions in this range.
    pub positions: Range<u64>,
    /// Only deliveries with this status. Exhausted and skipped deliveries are rare, so a store should index them.
    pub status: Option<DeliveryStatus>,
    /// The maximum number of rows to return.
    pub limit: usize,
    /// The store may stop after examining this many rows. It is greater than `limit`.
    pub scan_limit: usize,
}

impl LogQuery {
    /// Returns the range of positions in `lane` that can contain a match.
    pub fn get_range(&self, lane: &Lane) -> Range<u64> {
        let possible = match self.status {
            None => 1..lane.back,
            Some(DeliveryStatus::Pending) => lane.get_pending_range(),
            Some(_) => 1..lane.progress.front,
        };
        let start = possible.start.max(self.positions.start);
        start..possible.end.min(self.positions.end).max(start)
    }

    /// Returns the terminal failure that `status` selects, if it selects one.
    pub fn get_terminal_failure(&self) -> Option<TerminalFailure> {
        self.status.and_then(TerminalFailure::from_status)
    }

    /// Builds a page from the `rows` in [`get_range`](Self::get_range), newest first, consuming only as many as it needs.
    pub fn build_page<E>(&self, lane: Lane, rows: impl Iterator<Item = Result<LogRow, E>>) -> Result<LogPage, E> {
        let mut page = LogPage::new(lane, Vec::new());
        for (scanned_count, row) in rows.enumerate() {
            let row = row?;
            let is_match = self.status.is_none_or(|status| status == row.status);
            if scanned_count == self.scan_limit || (is_match && page.rows.len() == self.limit) {
                page.next = Some(row.delivery.position + 1);
                break;
            }
            if is_match {
                page.rows.push(row);
            }
        }
        Ok(page)
    }
}

/// A page of a lane's deliveries.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct LogPage {
    /// The lane, from the same snapshot as `rows`.
    pub lane: Lane,
    /// The matching deliveries. For a [`LogQuery`], the newest is first.
    pub rows: Vec<LogRow>,
    /// If there may be more matches, an exclusive upper bound on their positions.
    #[new(default)]
    pub next: Option<u64>,
}
