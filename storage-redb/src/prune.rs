//! Pruning: deleting expired events and receipts, and the rows of organisations that are being erased.

use std::time::Duration;

use hookwright::OrgId;
use hookwright::store::{Bytes, LaneId, Micros, StoreResult, TerminalFailure};
use itertools::Itertools;

use crate::keys::{self, Key};
use crate::keyspace::Entry;
use crate::rows::{AgeRow, DeliveryRef, FeedRow, LogEntry, OutboxEntry, ReceiptRow};
use crate::tables::Tables;

impl Tables<'_> {
    /// `cursor` is the key of the next [`AgeRow`] to examine.
    pub(crate) fn prune_events(
        &mut self,
        retention: Duration,
        cursor: Option<Bytes>,
        limit: usize,
    ) -> StoreResult<Option<Bytes>> {
        let (start, cutoff) = (cursor.map_or(keys::encode_age_row(Micros::MIN, 0), Vec::from), self.now - retention);
        if self.run_erasure_step(limit)? || self.prune_receipts(limit)? == limit {
            return Ok(Some(start.into()));
        }
        let end = keys::encode_age_row(cutoff, u64::MAX).max(start.clone());
        let mut expired = self.rows.list(start..end, limit + 1)?;
        let next = if expired.len() > limit { expired.pop() } else { None };
        for Entry { value: AgeRow { org, position }, .. } in expired {
            let key = keys::encode_feed_row(&org, position);
            let event = self.rows.require(&key)?;
            if !self.is_pinned(&org, &event, cutoff)? {
                self.delete_event(&org, key, event)?;
            }
        }
        Ok(next.map(|entry| entry.key.into()))
    }

    /// Deletes up to `limit` expired receipts, and returns their number.
    fn prune_receipts(&mut self, limit: usize) -> StoreResult<usize> {
        let range = keys::encode_expiry(Micros::MIN, &[])..keys::encode_expiry(self.now, &[u8::MAX]);
        let expired = self.rows.list::<Key>(range, limit)?;
        let receipt_count = expired.len();
        expired.into_iter().flat_map(|entry| [entry.key, entry.value]).try_for_each(|key| self.rows.delete(key))?;
        Ok(receipt_count)
    }

    /// Deletes up to `limit` rows of each kind for one pending erasure. Returns `false` if no erasure is pending.
    fn run_erasure_step(&mut self, limit: usize) -> StoreResult<bool> {
        let Some(marker) = self.rows.list::<()>(keys::select_all(keys::ERASURE_TAG), 1)?.pop() else {
            return Ok(false);
        };
        let (org, mut keys_to_delete) = (keys::decode_org_id(&marker.key)?, Vec::new());
        for Entry { key, value } in self.rows.list::<ReceiptRow>(keys::select_receipts_after(&org, None), limit)? {
            keys_to_delete.extend([keys::encode_expiry(value.expires_at, &key), key]);
        }
        let outbox = self.rows.scan::<OutboxEntry>(keys::select_all(keys::OUTBOX_TAG))?;
        for entry in outbox.filter_ok(|entry| entry.value.org == org).take(limit) {
            keys_to_delete.push(entry?.key);
        }
        let events = self.rows.list(keys::select_feed_after(&org, 0), limit)?;
        if keys_to_delete.is_empty() && events.is_empty() {
            let row = self.get_org(&org)?;
            self.advance_counter(keys::VERSION_FLOOR, row.set_version)?;
            self.advance_counter(keys::POSITION_FLOOR, row.last_position)?;
            keys_to_delete.extend([keys::encode_org(&org), marker.key]);
        }
        keys_to_delete.into_iter().try_for_each(|key| self.rows.delete(key))?;
        events.into_iter().try_for_each(|entry| self.delete_event(&org, entry.key, entry.value)).map(|()| true)
    }

    /// An event is pinned by a delivery that is pending, or that failed terminally after `cutoff`.
    fn is_pinned(&self, org: &OrgId, event: &FeedRow, cutoff: Micros) -> StoreResult<bool> {
        for &DeliveryRef { endpoint, position } in &event.deliveries {
            let Some(lane) = self.get_lane(&LaneId { org: org.clone(), endpoint })? else { continue };
            if lane.get_pending_range().contains(&position) {
                return Ok(true);
            }
            for failure in [TerminalFailure::Exhausted, TerminalFailure::Skipped] {
                if self.rows.get(&keys::encode_failure(endpoint, failure, position))? > Some(cutoff) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn delete_event(&mut self, org: &OrgId, feed_key: Key, event: FeedRow) -> StoreResult<()> {
        for DeliveryRef { endpoint, position } in event.deliveries {
            let key = keys::encode_delivery(endpoint, position);
            if let Some(failure) = self.rows.require::<LogEntry>(&key)?.failure {
                self.rows.delete(keys::encode_failure(endpoint, failure, position))?;
            }
            self.rows.delete(key)?;
        }
        self.rows.delete(keys::encode_event_id(org, event.id))?;
        self.rows.delete(keys::encode_age_row(event.published_at, event.payload.serial))?;
        self.rows.delete(feed_key)?;
        self.payloads.delete(event.payload)
    }
}
