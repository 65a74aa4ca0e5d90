//! [`EventStore`] in memory.

use std::collections::btree_map::Entry;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use hookwright::store::{
    Append, AppendResult, Budget, Bytes, EventStore, FeedPage, FeedQuery, FeedScan, LaneId, LeaseTable, Micros,
    OutboxRow, QueuedDelivery, Row, StoreError, StoreResult, StoredEvent, StoredReceipt, Topic, Watermark, WriteResult,
    async_trait,
};
use hookwright::{EventId, OrgId};

use crate::MemoryStore;
use crate::state::{Event, Org, State};

#[async_trait]
impl EventStore for MemoryStore {
    async fn append_events(
        &self,
        items: &[Append],
        watermark: Option<&Watermark>,
    ) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        let (mut state, now) = (self.state.lock(), self.get_time());
        if watermark.is_some_and(|watermark| state.is_watermark_lost(watermark)) {
            return Err(StoreError::Rewound);
        }
        items.iter().map(|item| state.append_item(item, now)).collect()
    }

    async fn read_feed(&self, org: &OrgId, query: &FeedQuery) -> StoreResult<FeedPage> {
        let (state, mut scan) = (self.state.lock(), FeedScan::new(query));
        let events = state.orgs.get(org).into_iter().flat_map(|org| org.feed.range((Excluded(query.after), Unbounded)));
        for (&position, event) in events {
            if !scan.add_row(position, event.published_at, &event.row, || Ok(Arc::clone(&event.row)))? {
                break;
            }
        }
        Ok(scan.into_page())
    }

    async fn get_event(&self, org: &OrgId, id: EventId) -> StoreResult<Option<StoredEvent>> {
        Ok(self.state.lock().orgs.get(org).and_then(|org| {
            let position = *org.positions_by_id.get(&id)?;
            org.feed.get(&position).map(|event| StoredEvent::new(position, event.published_at, Arc::clone(&event.row)))
        }))
    }

    async fn get_receipt(&self, org: &OrgId, key: &[u8; 32]) -> StoreResult<Option<StoredReceipt>> {
        Ok(self.state.lock().get_receipt(org, key, self.get_time()))
    }

    /// The cursor is a big-endian feed position followed by an organisation's id.
    async fn prune_events(
        &self,
        retention: Duration,
        cursor: Option<Bytes>,
        mut limit: usize,
    ) -> StoreResult<Option<Bytes>> {
        let (mut state, now) = (self.state.lock(), self.get_time());
        if state.run_erasure_step(limit) {
            return Ok(Some(cursor.unwrap_or_default()));
        }
        let (mut after, first_org) = match cursor.as_ref().and_then(|cursor| cursor.split_first_chunk()) {
            Some((position, org)) => (u64::from_be_bytes(*position), Included(parse_org_id(org)?)),
            None => (0, Unbounded),
        };
        for (id, org) in state.orgs.range_mut((first_org, Unbounded)) {
            if after == 0 {
                org.receipts.retain(|_, receipt| now < receipt.expires_at);
            }
            while let Some(position) = org.find_expired_event(after, now - retention) {
                if limit == 0 {
                    return Ok(Some([&after.to_be_bytes(), id.as_str().as_bytes()].concat().into()));
                }
                org.remove_unless_pinned(position, now - retention);
                (after, limit) = (position, limit - 1);
            }
            after = 0;
        }
        Ok(None)
    }

    async fn read_outbox(&self, topic: Topic, excluded: &[OrgId], mut budget: Budget) -> StoreResult<Vec<OutboxRow>> {
        let state = self.state.lock();
        let rows = state.outbox.range((topic, 0)..=(topic, u64::MAX)).map(|(_, row)| row);
        let rows = rows.filter(|row| !excluded.contains(&row.org));
        Ok(rows.take_while(|row| budget.take_row(row.encoded.len())).cloned().collect())
    }

    async fn delete_outbox_rows(&self, topic: Topic, ids: &[u64]) -> StoreResult<()> {
        let mut state = self.state.lock();
        for &id in ids {
            state.outbox.remove(&(topic, id));
        }
        Ok(())
    }
}

impl State {
    fn append_item(&mut self, item: &Append, now: Micros) -> StoreResult<WriteResult<AppendResult>> {
        let stored_receipt = item.receipt.as_ref().and_then(|receipt| self.get_receipt(&item.org, &receipt.key, now));
        let has_outbox_rows = item.outbox_ids.iter().all(|&id| self.outbox.contains_key(&(Topic::Events, id)));
        if let Some(rejection) = item.get_rejection(stored_receipt, self.get_set_version(&item.org), has_outbox_rows) {
            return Ok(rejection);
        }
        let org = self.orgs.entry(item.org.clone()).or_insert_with(|| Org::new(self.position_floor));
        let result = org.insert_events(item, &mut self.leases, now);
        if let Some(receipt) = &item.receipt {
            self.load_row(Row::from_receipt(&item.org, receipt, 0..0, now), now)?;
        }
        Ok(WriteResult::Done(result))
    }

    fn is_watermark_lost(&self, watermark: &Watermark) -> bool {
        let last_position = self.orgs.get(&watermark.org).map_or(self.position_floor, |org| org.last_position);
        watermark.is_lost(last_position, self.get_event(&watermark.org, watermark.position).map(|event| event.row.id))
    }

    /// Deletes up to `limit` events of an organisation that is being erased. Returns `false` if there is none.
    fn run_erasure_step(&mut self, limit: usize) -> bool {
        let Some((id, org)) = self.orgs.iter_mut().find(|(_, org)| org.is_erasing) else { return false };
        if std::iter::from_fn(|| org.feed.pop_first()).take(limit).count() == 0 {
            let id = id.clone();
            self.version_floor = self.version_floor.max(org.set_version);
            self.position_floor = self.position_floor.max(org.last_position);
            self.outbox.retain(|_, row| row.org != id);
            self.orgs.remove(&id);
        }
        true
    }
}

impl Org {
    fn insert_events(&mut self, item: &Append, leases: &mut LeaseTable, now: Micros) -> AppendResult {
        let (mut queued, mut last_id) = (Vec::new(), None);
        for (index, routed) in item.events.iter().enumerate() {
            let Entry::Vacant(position) = self.positions_by_id.entry(routed.event.id) else { continue };
            self.last_position += 1;
            position.insert(self.last_position);
            last_id = Some(routed.event.id);
            let mut deliveries = Vec::with_capacity(routed.targets.len());
            for &id in &routed.targets {
                let Some(endpoint) = self.endpoints.get_mut(&id).filter(|endpoint| endpoint.lane.is_open()) else {
                    continue;
                };
                let delivery = endpoint.lane.push_delivery(self.last_position, None);
                endpoint.insert_delivery(delivery, Vec::new());
                deliveries.push((id, delivery.position));
                queued.push(QueuedDelivery::from_lane(index, id, delivery, &endpoint.lane, now));
                leases.schedule_lane(&LaneId { org: item.org.clone(), endpoint: id }, &endpoint.lane, now);
            }
            let event = Event { row: Arc::clone(&routed.event), published_at: now, deliveries };
            self.feed.insert(self.last_position, event);
        }
        AppendResult::new(queued, last_id.map(|id| Watermark::new(item.org.clone(), self.last_position, id)))
    }

    /// Returns the first position above `after`, if its event was published at or before `cutoff`.
    fn find_expired_event(&self, after: u64, cutoff: Micros) -> Option<u64> {
        let (position, event) = self.feed.range(after + 1..).next()?;
        (event.published_at <= cutoff).then_some(*position)
    }

    /// An event is pinned by a delivery that is pending, or that failed terminally after `cutoff`.
    fn remove_unless_pinned(&mut self, position: u64, cutoff: Micros) {
        let pins_event = |(id, delivery): &_| {
            self.endpoints.get(id).is_some_and(|endpoint| {
                endpoint.lane.get_pending_range().contains(delivery) || endpoint.log[delivery].failed_at > Some(cutoff)
            })
        };
        if !self.feed[&position].deliveries.iter().any(pins_event)
            && let Some(event) = self.feed.remove(&position)
        {
            self.positions_by_id.remove(&event.row.id);
            for (id, delivery) in event.deliveries {
                self.endpoints.entry(id).and_modify(|endpoint| _ = endpoint.log.remove(&delivery));
            }
        }
    }
}

fn parse_org_id(bytes: &[u8]) -> StoreResult<OrgId> {
    String::from_utf8_lossy(bytes).parse().map_err(StoreError::corrupt)
}
