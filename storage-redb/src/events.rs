//! [`EventStore`] on redb.

use std::sync::Arc;
use std::time::Duration;

use hookwright::store::{
    Append, AppendResult, Budget, Bytes, EventStore, FeedPage, FeedQuery, LaneId, OutboxRow, QueuedDelivery, Row,
    StoreError, StoreResult, StoredEvent, StoredReceipt, Topic, Watermark, WriteResult, async_trait,
};
use hookwright::{EventId, OrgId};
use itertools::Itertools;

use crate::keys;
use crate::rows::OrgRow;
use crate::store::RedbStore;
use crate::tables::Tables;

#[async_trait]
impl EventStore for RedbStore {
    async fn append_events(
        &self,
        items: &[Append],
        watermark: Option<&Watermark>,
    ) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        let (items, watermark) = (items.to_vec(), watermark.cloned());
        self.run_call(move |tables| match watermark {
            Some(watermark) if tables.is_watermark_lost(&watermark)? => Err(StoreError::Rewound),
            _ => items.iter().map(|item| tables.append_item(item)).collect(),
        })
        .await
    }

    async fn read_feed(&self, org: &OrgId, query: &FeedQuery) -> StoreResult<FeedPage> {
        let (org, query) = (org.clone(), query.clone());
        self.run_call(move |tables| tables.read_feed(&org, query)).await
    }

    async fn get_event(&self, org: &OrgId, id: EventId) -> StoreResult<Option<StoredEvent>> {
        let (org, key) = (org.clone(), keys::encode_event_id(org, id));
        self.run_call(move |tables| tables.rows.get(&key)?.map(|at| tables.require_event(&org, at)).transpose()).await
    }

    async fn get_receipt(&self, org: &OrgId, key: &[u8; 32]) -> StoreResult<Option<StoredReceipt>> {
        let (org, key) = (org.clone(), *key);
        self.run_call(move |tables| tables.get_receipt(&org, &key)).await
    }

    async fn prune_events(&self, retention: Duration, from: Option<Bytes>, limit: usize) -> StoreResult<Option<Bytes>> {
        self.run_call(move |tables| tables.prune_events(retention, from, limit)).await
    }

    async fn read_outbox(&self, topic: Topic, excluded: &[OrgId], mut budget: Budget) -> StoreResult<Vec<OutboxRow>> {
        let excluded = excluded.to_vec();
        self.run_call(move |tables| {
            let rows = tables.scan_outbox(topic, 0)?.filter_ok(|row| !excluded.contains(&row.org));
            rows.take_while(|row| budget.take_row(row.as_ref().map_or(0, |row| row.encoded.len()))).collect()
        })
        .await
    }

    async fn delete_outbox_rows(&self, topic: Topic, ids: &[u64]) -> StoreResult<()> {
        let row_keys: Vec<_> = ids.iter().map(|&id| keys::encode_outbox_row(topic, id)).collect();
        self.run_call(|tables| row_keys.into_iter().try_for_each(|key| tables.rows.delete(key))).await
    }
}

impl Tables<'_> {
    fn append_item(&mut self, item: &Append) -> StoreResult<WriteResult<AppendResult>> {
        let receipt = item.receipt.as_ref().map_or(Ok(None), |receipt| self.get_receipt(&item.org, &receipt.key))?;
        let (org, mut has_outbox_rows) = (self.get_org(&item.org)?, true);
        for &id in &item.outbox_ids {
            has_outbox_rows = has_outbox_rows && self.rows.contains(&keys::encode_outbox_row(Topic::Events, id))?;
        }
        if let Some(rejection) = item.get_rejection(receipt, org.set_version, has_outbox_rows) {
            return Ok(rejection);
        }
        let result = self.insert_events(item, org)?;
        if let Some(receipt) = &item.receipt {
            self.put_row(Row::from_receipt(&item.org, receipt, 0..0, self.now))?;
        }
        Ok(WriteResult::Done(result))
    }

    fn insert_events(&mut self, item: &Append, mut org: OrgRow) -> StoreResult<AppendResult> {
        let (mut queued, mut last_id) = (Vec::new(), None);
        for (index, routed) in item.events.iter().enumerate() {
            if self.rows.contains(&keys::encode_event_id(&item.org, routed.event.id))? {
                continue;
            }
            org.last_position += 1;
            last_id = Some(routed.event.id);
            let mut deliveries = Vec::with_capacity(routed.targets.len());
            for &endpoint in &routed.targets {
                let lane_id = LaneId { org: item.org.clone(), endpoint };
                let Some(mut lane) = self.get_lane(&lane_id)?.filter(|lane| lane.is_open()) else { continue };
                let delivery = lane.push_delivery(org.last_position, None);
                deliveries.push(self.put_delivery(endpoint, delivery, Vec::new())?);
                self.put_lane(&lane_id, &lane)?;
                queued.push(QueuedDelivery::from_lane(index, endpoint, delivery, &lane, self.now));
            }
            let event = StoredEvent::new(org.last_position, self.now, Arc::clone(&routed.event));
            self.put_event(&item.org, &mut org, &event, deliveries)?;
        }
        self.put_org(&item.org, &org)?;
        Ok(AppendResult::new(queued, last_id.map(|id| Watermark::new(item.org.clone(), org.last_position, id))))
    }

    fn is_watermark_lost(&self, watermark: &Watermark) -> StoreResult<bool> {
        let event = self.get_feed_row(&watermark.org, watermark.position)?;
        Ok(watermark.is_lost(self.get_org(&watermark.org)?.last_position, event.map(|event| event.id)))
    }
}
