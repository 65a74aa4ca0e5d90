//! Writing and reading the events of an organisation's feed.

use std::sync::Arc;

use hookwright::OrgId;
use hookwright::store::{Bytes, FeedPage, FeedQuery, FeedScan, Micros, StoreResult, StoredEvent};

use crate::keys;
use crate::keyspace::Entry;
use crate::rows::{AgeRow, DeliveryRef, FeedRow, OrgRow};
use crate::tables::Tables;

impl Tables<'_> {
    /// Writes `event` and its index rows, and updates `org`, which the caller must write.
    pub(crate) fn put_event(
        &mut self,
        org_id: &OrgId,
        org: &mut OrgRow,
        &StoredEvent { position, published_at, row: ref event, .. }: &StoredEvent,
        deliveries: Vec<DeliveryRef>,
    ) -> StoreResult<()> {
        org.latest_created_at = org.latest_created_at.max(event.created_at);
        let serial = self.allocate_serial()?;
        let row = FeedRow {
            latest_created_at: org.latest_created_at,
            published_at,
            payload: self.payloads.put(serial, &event.data)?,
            id: event.id,
            kind: event.kind.clone(),
            object_kind: event.object.kind.clone(),
            object_id: event.object.id.clone(),
            created_at: event.created_at,
            details: event.details.clone(),
            deliveries,
        };
        self.rows.put(keys::encode_feed_row(org_id, position), &row)?;
        self.rows.put(keys::encode_event_id(org_id, event.id), &position)?;
        self.rows.put(keys::encode_age_row(published_at, serial), &AgeRow { org: org_id.clone(), position })
    }

    pub(crate) fn get_feed_row(&self, org: &OrgId, position: u64) -> StoreResult<Option<FeedRow>> {
        self.rows.get(&keys::encode_feed_row(org, position))
    }

    pub(crate) fn require_event(&self, org: &OrgId, position: u64) -> StoreResult<StoredEvent> {
        let row: FeedRow = self.rows.require(&keys::encode_feed_row(org, position))?;
        let data = self.payloads.get(row.payload)?;
        Ok(StoredEvent::new(position, row.published_at, Arc::new(row.into_event(data))))
    }

    pub(crate) fn read_feed(&self, org: &OrgId, mut query: FeedQuery) -> StoreResult<FeedPage> {
        query.after = self.skip_created_before(org, query.created.start, query.after)?;
        let mut scan = FeedScan::new(&query);
        for entry in self.rows.scan::<FeedRow>(keys::select_feed_after(org, query.after))? {
            let Entry { key, value: row } = entry?;
            let (payload, published_at, metadata) = (row.payload, row.published_at, row.into_event(Bytes::new()));
            let load_event = || {
                let mut event = metadata.clone();
                event.data = if query.with_data { self.payloads.get(payload)? } else { Bytes::new() };
                Ok(Arc::new(event))
            };
            if !scan.add_row(keys::decode_number(&key)?, published_at, &metadata, load_event)? {
                break;
            }
        }
        Ok(scan.into_page())
    }

    /// Returns a position, at least `low`, such that every event above `low` and up to it was created before `time`.
    fn skip_created_before(&self, org: &OrgId, time: Micros, mut low: u64) -> StoreResult<u64> {
        let mut high = if time == Micros::MIN { low } else { self.get_org(org)?.last_position };
        while low < high {
            let middle = low.midpoint(high);
            match self.rows.scan::<FeedRow>(keys::select_feed_after(org, middle))?.next().transpose()? {
                Some(entry) if entry.value.latest_created_at < time => low = keys::decode_number(&entry.key)?,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}
