//! Reads the delivery log, and redelivers or skips one delivery.

use std::ops::Range;

use super::Org;
use super::feed::MAX_SCANNED_ROWS;
use super::idempotency::{IdempotencyScope, WriteResponse};
use crate::encoding::decode_attempt;
use crate::error::{Error, Resource, Result};
use crate::model::{
    Attempt, Cursor, Delivery, DeliveryId, DeliveryStatus, EndpointId, ManagementCall, Page, resolve_page_size,
};
use crate::store::{Lane, LaneAction, LogPage, LogQuery, LogRow, Requeue, WriteResult};

pub(super) const ENDPOINT_DISABLED_ERROR: Error = Error::Conflict("the endpoint is disabled: resume it first");

/// Selects a page of an endpoint's deliveries. The default is the newest 50.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeliveryFilter {
    /// Only deliveries with this status.
    pub status: Option<DeliveryStatus>,
    /// The page size, from 1 to 200.
    pub limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<Cursor>,
}

impl DeliveryFilter {
    define_setters!(status: DeliveryStatus, limit: usize, cursor: Option<Cursor>);
}

/// Id 0 is a placeholder for the position that the store assigns to a redelivery.
impl WriteResponse for Delivery {
    fn apply_positions(self, mut queued: Range<u64>) -> Result<Self> {
        let id = if self.id.0 == 0 { queued.next().map(DeliveryId) } else { Some(self.id) };
        Ok(Self { id: id.ok_or(Error::NotFound(Resource::Delivery))?, ..self })
    }
}

/// A delivery's log row, and the state of its lane at the time of the read.
struct LogEntry {
    row: LogRow,
    lane: Lane,
}

impl Org {
    /// Returns a page of an endpoint's deliveries, newest first. An attempt appears shortly after it has ended.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `filter.limit` is out of range.
    pub async fn deliveries(&self, endpoint: EndpointId, filter: DeliveryFilter) -> Result<Page<Delivery>> {
        let _call = self.admit_call()?;
        let positions = 0..filter.cursor.map_or(u64::MAX, |cursor| cursor.0);
        let page = self.read_log(endpoint, positions, filter.status, resolve_page_size(filter.limit)?).await?;
        let data = page.rows.into_iter().map(|row| decode_delivery(row, &page.lane)).collect::<Result<_>>()?;
        Ok(Page { data, next_cursor: page.next.map(Cursor), has_more: page.next.is_some() })
    }

    /// Returns an endpoint's latest `count` attempts, oldest first, regardless of the size of its backlog.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless `count` is from 1 to 200.
    pub async fn recent_attempts(&self, endpoint: EndpointId, count: usize) -> Result<Vec<Attempt>> {
        let _call = self.admit_call()?;
        let front = self.read_endpoint_row(endpoint).await?.row.lane.progress.front;
        let rows = self.read_log(endpoint, 0..front + 1, None, resolve_page_size(Some(count))? + 1).await?.rows;
        let newest_first: Vec<_> = rows.iter().flat_map(|row| row.attempts.iter().rev()).take(count).collect();
        newest_first.into_iter().rev().map(|attempt| decode_attempt(attempt)).collect()
    }

    /// Returns one delivery.
    ///
    /// # Errors
    /// [`Error::NotFound`], also after the delivery has been pruned.
    pub async fn delivery(&self, endpoint: EndpointId, id: DeliveryId) -> Result<Delivery> {
        let _call = self.admit_call()?;
        let LogEntry { row, lane } = self.read_log_entry(endpoint, id).await?;
        decode_delivery(row, &lane)
    }

    /// Sends a delivery again. A finished delivery is appended to the queue as a new one, with the same event id and
    /// sequence number. A delivery that is waiting for a retry is attempted immediately.
    ///
    /// # Errors
    /// [`Error::Conflict`] if the delivery is pending but not at the front of the queue, or the endpoint is disabled.
    pub async fn redeliver(&self, endpoint: EndpointId, id: DeliveryId) -> Result<Delivery> {
        let _call = self.admit_call()?;
        let scope = self.create_scope(ManagementCall::Redeliver { delivery_id: id }, &endpoint)?;
        let write = || async {
            let LogEntry { row, lane } = self.read_log_entry(endpoint, id).await?;
            let event_position = row.delivery.event_position;
            let delivery = Delivery { next_attempt_at: None, ..decode_delivery(row, &lane)? };
            if !lane.is_open() {
                Err(ENDPOINT_DISABLED_ERROR)
            } else if delivery.status != DeliveryStatus::Pending {
                let copy =
                    Delivery { id: DeliveryId(0), status: DeliveryStatus::Pending, attempts: vec![], ..delivery };
                self.requeue_events(endpoint, vec![event_position], copy, scope).await
            } else if id.0 == lane.progress.front {
                Ok(self.write_control(endpoint, LaneAction::TryNow(id.0), &delivery, scope).await?.map(|_| delivery))
            } else {
                Err(Error::Conflict("the delivery waits behind another, and deliveries are sent in order"))
            }
        };
        scope.run_write(write).await
    }

    /// Skips the unfinished delivery at the front of an endpoint's queue, which unblocks the following deliveries.
    ///
    /// # Errors
    /// [`Error::Conflict`] if the delivery is finished, or is not at the front of the queue.
    pub async fn skip_delivery(&self, endpoint: EndpointId, id: DeliveryId) -> Result<Delivery> {
        let _call = self.admit_call()?;
        let scope = self.create_unkeyed_scope(ManagementCall::SkipDelivery { delivery_id: id });
        let write = || async {
            let LogEntry { row, lane } = self.read_log_entry(endpoint, id).await?;
            if lane.clone().apply_action(LaneAction::Skip(id.0)).is_none() {
                return Err(Error::Conflict("only the unfinished delivery at the front of the queue can be skipped"));
            }
            let delivery = decode_delivery(row, &lane)?;
            let skipped = Delivery { status: DeliveryStatus::Skipped, next_attempt_at: None, ..delivery };
            Ok(self.write_control(endpoint, LaneAction::Skip(id.0), &skipped, scope).await?.map(|_| skipped))
        };
        scope.run_write(write).await
    }

    pub(super) async fn requeue_events<T: WriteResponse>(
        &self,
        endpoint: EndpointId,
        event_positions: Vec<u64>,
        response: T,
        scope: IdempotencyScope<'_>,
    ) -> Result<WriteResult<T>> {
        let receipt = scope.create_receipt(Some(endpoint), &response)?;
        let requeue = Requeue { lane: self.get_lane_id(endpoint), event_positions, receipt };
        let _invalidation_guard = self.invalidate_on_drop(endpoint);
        let result = self.call_store(|| self.node.store.requeue_events(&requeue)).await?;
        result.try_map(|queued| response.apply_positions(queued))
    }

    async fn read_log_entry(&self, endpoint: EndpointId, id: DeliveryId) -> Result<LogEntry> {
        let mut page = self.read_log(endpoint, id.0..id.0.saturating_add(1), None, 1).await?;
        Ok(LogEntry { row: page.rows.pop().ok_or(Error::NotFound(Resource::Delivery))?, lane: page.lane })
    }

    async fn read_log(
        &self,
        endpoint: EndpointId,
        positions: Range<u64>,
        status: Option<DeliveryStatus>,
        limit: usize,
    ) -> Result<LogPage> {
        let query = LogQuery { positions, status, limit, scan_limit: MAX_SCANNED_ROWS };
        let lane_id = self.get_lane_id(endpoint);
        let page = self.call_store(|| self.node.store.list_deliveries(&lane_id, &query)).await?;
        page.ok_or(Error::NotFound(Resource::Endpoint))
    }
}

pub(super) fn decode_delivery(row: LogRow, lane: &Lane) -> Result<Delivery> {
    let is_next = row.delivery.position == lane.progress.front && lane.has_work();
    Ok(Delivery {
        id: DeliveryId(row.delivery.position),
        event_id: row.event_id,
        event_type: row.event_type,
        sequence: row.delivery.sequence,
        status: row.status,
        next_attempt_at: lane.not_before.filter(|_| is_next).map(Into::into),
        attempts: row.attempts.iter().map(|attempt| decode_attempt(attempt)).collect::<Result<_>>()?,
    })
}
