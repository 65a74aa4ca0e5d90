//! Listing and loading rows.

use std::ops::Bound::{Excluded, Unbounded};

use hookwright::store::{Budget, LaneId, Listing, Micros, Row, StoreError, StoreResult};

use crate::state::{Endpoint, Event, Org, ReceiptValue, RegistryValue, State};

impl State {
    pub(crate) fn list_rows(&self, listing: &Listing, budget: Budget, now: Micros) -> StoreResult<Vec<Row>> {
        match listing.clone() {
            Listing::Orgs { after } => {
                budget.collect_rows(self.orgs.range((after.map_or(Unbounded, Excluded), Unbounded)).map(|(id, org)| {
                    Ok(Row::Org { id: id.clone(), set_version: org.set_version, last_position: org.last_position })
                }))
            }
            Listing::Receipts { org, after } => {
                let keys = (after.map_or(Unbounded, Excluded), Unbounded);
                let receipts = self.orgs.get(&org).into_iter().flat_map(|org| org.receipts.range(keys));
                budget.collect_rows(receipts.filter(|(_, stored)| now < stored.expires_at).map(|(&key, stored)| {
                    let ReceiptValue { receipt, expires_at } = stored.clone();
                    Ok(Row::Receipt { org: org.clone(), key, expires_at, receipt })
                }))
            }
            Listing::Outbox { topic, after } => {
                let rows = self.outbox.range((topic, after + 1)..=(topic, u64::MAX));
                budget.collect_rows(rows.map(|(_, row)| Ok(Row::Outbox { topic, row: row.clone() })))
            }
            _ => Err(StoreError::unsupported::<Listing>()),
        }
    }

    pub(crate) fn load_row(&mut self, row: Row, now: Micros) -> StoreResult<()> {
        match row {
            Row::KeyCheck(check) => self.key_check = Some(check),
            Row::Org { id, set_version, last_position } => {
                self.orgs.insert(id, Org { set_version, ..Org::new(last_position) });
            }
            Row::Endpoint { org, endpoint } => {
                self.leases.schedule_lane(&LaneId { org: org.clone(), endpoint: endpoint.id }, &endpoint.lane, now);
                let stored = Endpoint { config: endpoint.config, lane: endpoint.lane, log: Default::default() };
                self.orgs.entry(org).or_default().endpoints.insert(endpoint.id, stored);
            }
            Row::Event { org, event, deliveries } => {
                let org = self.orgs.entry(org).or_default();
                let positions = deliveries.iter().map(|delivery| (delivery.endpoint, delivery.row.position)).collect();
                for delivery in deliveries {
                    let Some(endpoint) = org.endpoints.get_mut(&delivery.endpoint) else { continue };
                    endpoint.insert_delivery(delivery.row, delivery.attempts);
                    if let Some(failure) = delivery.failure {
                        endpoint.mark_failed(delivery.row.position, failure, now);
                    }
                }
                org.positions_by_id.insert(event.row.id, event.position);
                let stored = Event { row: event.row, published_at: event.published_at, deliveries: positions };
                org.feed.insert(event.position, stored);
            }
            Row::Receipt { org, key, expires_at, receipt } => {
                if let Some(org) = self.orgs.get_mut(&org).filter(|org| !org.is_erasing) {
                    org.receipts.insert(key, ReceiptValue { receipt, expires_at });
                }
            }
            Row::Outbox { topic, row } => self.push_outbox_row(topic, row.org, row.encoded),
            Row::RegistryEntry { key, value } => {
                self.registry.insert(key, RegistryValue { value, written_at: now });
            }
            Row::PositionFloor(floor) => self.position_floor = self.position_floor.max(floor),
            _ => return Err(StoreError::unsupported::<Row>()),
        }
        Ok(())
    }
}
