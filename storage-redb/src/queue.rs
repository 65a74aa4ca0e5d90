//! [`DeliveryQueue`] on redb.

use std::ops::Range;

use hookwright::store::{
    BusyLane, Checkpoint, CheckpointDecision, CheckpointResult, Claim, ClaimResult, ClaimedLane, DeliveryQueue, Lane,
    LaneId, LaneRead, LaneView, LogPage, LogQuery, LogRow, MAX_REPLY_BYTES, PendingDelivery, SavedLease, StoreError,
    StoreResult, StoredLaneV2, async_trait,
};
use itertools::Itertools;

use crate::keys;
use crate::keyspace::Entry;
use crate::rows::{FeedRow, LogEntry};
use crate::store::RedbStore;
use crate::tables::Tables;

#[async_trait]
impl DeliveryQueue for RedbStore {
    async fn claim_lanes(&self, claim: &Claim) -> StoreResult<ClaimResult> {
        let claim = *claim;
        self.run_call(move |tables| tables.claim_lanes(&claim)).await
    }

    async fn read_lanes(&self, reads: &[LaneRead]) -> StoreResult<Vec<Option<LaneView>>> {
        let (reads, mut reply_bytes) = (reads.to_vec(), MAX_REPLY_BYTES);
        self.run_call(move |tables| reads.iter().map(|read| tables.read_lane(read, &mut reply_bytes)).collect()).await
    }

    async fn write_checkpoints(&self, checkpoints: &[Checkpoint]) -> StoreResult<Vec<CheckpointResult>> {
        let checkpoints = checkpoints.to_vec();
        self.run_call(|tables| checkpoints.into_iter().map(|item| tables.write_checkpoint(item)).collect()).await
    }

    async fn list_deliveries(&self, id: &LaneId, query: &LogQuery) -> StoreResult<Option<LogPage>> {
        let (id, query) = (id.clone(), query.clone());
        self.run_call(move |tables| tables.list_deliveries(&id, &query)).await
    }

    async fn find_deliveries(&self, id: &LaneId, event_positions: &[u64]) -> StoreResult<Option<LogPage>> {
        let (id, event_positions) = (id.clone(), event_positions.to_vec());
        self.run_call(move |tables| {
            let Some(lane) = tables.get_lane(&id)? else { return Ok(None) };
            let mut rows = Vec::new();
            for event_position in event_positions {
                let Some(event) = tables.get_feed_row(&id.org, event_position)? else { continue };
                for position in event.list_deliveries(id.endpoint) {
                    rows.push(tables.build_log_row(&id, &lane, position, tables.require_log_entry(&id, position)?)?);
                }
            }
            Ok(Some(LogPage::new(lane, rows)))
        })
        .await
    }

    async fn list_busy_lanes(&self, after: Option<&LaneId>, limit: usize) -> StoreResult<Vec<BusyLane>> {
        let range = keys::select_lanes_after(after);
        self.run_call(move |tables| {
            let busy = tables.scan_lanes(range)?.filter_ok(|entry| !entry.value.is_idle()).take(limit);
            let describe_lane =
                |Entry { key, value }| Ok(tables.leases.describe_lane(keys::decode_lane_id(&key)?, value, tables.now));
            busy.map(|entry| entry.and_then(describe_lane)).collect()
        })
        .await
    }
}

impl Tables<'_> {
    fn claim_lanes(&mut self, claim: &Claim) -> StoreResult<ClaimResult> {
        let (mut lanes, mut reply_bytes) = (Vec::new(), MAX_REPLY_BYTES);
        for lease in self.leases.claim_lanes(claim, self.now) {
            self.undo_log.claims.push(SavedLease::create_unleased(lease.lane.clone()));
            match self.read_lane(&LaneRead::new(lease.lane.clone(), 0, claim.prefetch), &mut reply_bytes) {
                Err(error @ StoreError::Corrupt(_)) => tracing::error!(lane = ?lease.lane, ?error, "a lane is corrupt"),
                view => lanes.extend(view?.map(|view| ClaimedLane::new(lease, view))),
            }
        }
        Ok(ClaimResult::new(lanes, self.leases.get_next_due_in(self.now)))
    }

    /// `reply_bytes` is the remainder of [`MAX_REPLY_BYTES`].
    fn read_lane(&self, read: &LaneRead, reply_bytes: &mut usize) -> StoreResult<Option<LaneView>> {
        let (id, mut budget, mut deliveries) = (&read.lane, read.budget, Vec::new());
        let Some(lane) = self.get_lane(id)? else { return Ok(None) };
        for position in read.from.max(lane.progress.front)..lane.back {
            if !budget.has_capacity() || *reply_bytes == 0 {
                break;
            }
            let delivery = self.require_log_entry(id, position)?.to_delivery(position);
            let event = self.require_event(&id.org, delivery.event_position)?.row;
            budget.take_row_within(event.data.len(), reply_bytes);
            deliveries.push(PendingDelivery::new(delivery, event));
        }
        Ok(Some(LaneView::new(lane, self.rows.require(&keys::encode_config(id))?, deliveries)))
    }

    fn write_checkpoint(&mut self, checkpoint: Checkpoint) -> StoreResult<CheckpointResult> {
        let id = &checkpoint.lease.lane;
        let Some(lane) = self.get_lane(id)? else { return Ok(CheckpointResult::Lost) };
        self.undo_log.checkpoints.push(self.leases.save_lease(id));
        let lacks_delivery = self.lacks_delivery(&checkpoint, &lane)?;
        let lane = match self.leases.check_checkpoint(&checkpoint, lane, lacks_delivery, self.now) {
            CheckpointDecision::Apply(lane) => lane,
            CheckpointDecision::Reply(result) => return Ok(result),
        };
        self.rows.put(keys::encode_lane(id), &StoredLaneV2::from(&lane))?;
        for attempt in checkpoint.attempts {
            self.update_log_entry(id.endpoint, attempt.position, |entry| entry.attempts.push(attempt.encoded))?;
        }
        checkpoint.failed.iter().try_for_each(|item| self.mark_failed(id.endpoint, item.position, item.failure))?;
        checkpoint.outbox.into_iter().try_for_each(|item| self.push_outbox_row(item.topic, &id.org, item.encoded))?;
        Ok(CheckpointResult::Done(lane))
    }

    fn list_deliveries(&self, id: &LaneId, query: &LogQuery) -> StoreResult<Option<LogPage>> {
        let Some(lane) = self.get_lane(id)? else { return Ok(None) };
        let Range { start, end } = query.get_range(&lane);
        if let Some(failure) = query.get_terminal_failure() {
            let encode_key = |position| keys::encode_failure(id.endpoint, failure, position);
            let rows = self.rows.scan_reverse::<()>(encode_key(start)..encode_key(end))?.map(|entry| {
                let position = keys::decode_number(&entry?.key)?;
                self.build_log_row(id, &lane, position, self.require_log_entry(id, position)?)
            });
            return query.build_page(lane.clone(), rows).map(Some);
        }
        let range = keys::encode_delivery(id.endpoint, start)..keys::encode_delivery(id.endpoint, end);
        let build_row = |Entry { key, value }| self.build_log_row(id, &lane, keys::decode_number(&key)?, value);
        query.build_page(lane.clone(), self.rows.scan_reverse(range)?.map(|entry| entry.and_then(build_row))).map(Some)
    }

    fn build_log_row(&self, id: &LaneId, lane: &Lane, position: u64, entry: LogEntry) -> StoreResult<LogRow> {
        let event: FeedRow = self.rows.require(&keys::encode_feed_row(&id.org, entry.event_position))?;
        let status = lane.get_delivery_status(position, entry.failure);
        Ok(LogRow::new(entry.to_delivery(position), event.id, event.kind, status, entry.attempts))
    }

    /// Only one node uses the file, so verifying the last attempted delivery of `checkpoint` is sufficient.
    fn lacks_delivery(&self, checkpoint: &Checkpoint, lane: &Lane) -> StoreResult<bool> {
        let (id, last) = (&checkpoint.lease.lane, checkpoint.attempted.last());
        let Some(last) = last.filter(|last| last.position >= lane.progress.front) else { return Ok(false) };
        let key = keys::encode_delivery(id.endpoint, last.position);
        let Some(entry) = self.rows.get::<LogEntry>(&key)? else { return Ok(true) };
        Ok(self.rows.require::<FeedRow>(&keys::encode_feed_row(&id.org, entry.event_position))?.id != last.event_id)
    }
}
