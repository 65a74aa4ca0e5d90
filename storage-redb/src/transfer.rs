//! Listing and loading rows.

use hookwright::store::{Budget, LaneId, Listing, Row, StoreError, StoreResult, StoredDelivery, StoredReceipt};
use itertools::Itertools;

use crate::keys;
use crate::keyspace::Entry;
use crate::rows::{OrgRow, ReceiptRow, RegistryRow};
use crate::tables::Tables;

impl Tables<'_> {
    pub(crate) fn list_rows(&self, listing: Listing, budget: Budget) -> StoreResult<Vec<Row>> {
        match listing {
            Listing::Orgs { after } => {
                budget.collect_rows(self.rows.scan(keys::select_orgs_after(after.as_ref()))?.map(|entry| {
                    let Entry { key, value: OrgRow { set_version, last_position, .. } } = entry?;
                    Ok(Row::Org { id: keys::decode_org_id(&key)?, set_version, last_position })
                }))
            }
            Listing::Receipts { org, after } => {
                let receipts = self.rows.scan::<ReceiptRow>(keys::select_receipts_after(&org, after))?;
                budget.collect_rows(receipts.filter_ok(|entry| self.now < entry.value.expires_at).map(|entry| {
                    let Entry { key, value: ReceiptRow { expires_at, response, queued } } = entry?;
                    let receipt = StoredReceipt::new(response, queued);
                    Ok(Row::Receipt { org: org.clone(), key: keys::decode_suffix(&key)?, expires_at, receipt })
                }))
            }
            Listing::Outbox { topic, after } => {
                budget.collect_rows(self.scan_outbox(topic, after)?.map_ok(|row| Row::Outbox { topic, row }))
            }
            _ => Err(StoreError::unsupported::<Listing>()),
        }
    }

    /// Writes `row`, unless it is a receipt of an organisation that is unknown or being erased.
    pub(crate) fn load_row(&mut self, row: Row) -> StoreResult<()> {
        match &row {
            Row::Receipt { org, .. } if !self.rows.contains(&keys::encode_org(org))? || self.is_erasing(org)? => Ok(()),
            _ => self.put_row(row),
        }
    }

    /// Writes `row` unconditionally. An append calls it directly, to avoid the two reads of [`Self::load_row`].
    pub(crate) fn put_row(&mut self, row: Row) -> StoreResult<()> {
        match row {
            Row::KeyCheck(check) => self.rows.put(keys::KEY_CHECK.into(), &check),
            Row::Org { id, set_version, last_position } => self.put_org(&id, &OrgRow::new(set_version, last_position)),
            Row::Endpoint { org, endpoint } => {
                let id = LaneId { org, endpoint: endpoint.id };
                self.rows.put(keys::encode_config(&id), &endpoint.config)?;
                self.put_lane(&id, &endpoint.lane)
            }
            Row::Event { org, event, deliveries } => {
                let (mut org_row, mut references) = (self.get_org(&org)?, Vec::new());
                for StoredDelivery { endpoint, row, failure, attempts, .. } in deliveries {
                    references.push(self.put_delivery(endpoint, row, attempts)?);
                    failure.map_or(Ok(()), |failure| self.mark_failed(endpoint, row.position, failure))?;
                }
                self.put_event(&org, &mut org_row, &event, references)?;
                self.put_org(&org, &org_row)
            }
            Row::Receipt { org, key, expires_at, receipt: StoredReceipt { response, queued, .. } } => {
                let key = keys::encode_receipt(&org, &key);
                if let Some(replaced) = self.rows.get::<ReceiptRow>(&key)? {
                    self.rows.delete(keys::encode_expiry(replaced.expires_at, &key))?;
                }
                self.rows.put(keys::encode_expiry(expires_at, &key), &key)?;
                self.rows.put(key, &ReceiptRow { expires_at, response, queued })
            }
            Row::Outbox { topic, row } => self.push_outbox_row(topic, &row.org, row.encoded),
            Row::RegistryEntry { key, value } => {
                self.rows.put(keys::encode_registry_entry(&key), &RegistryRow { key, value, written_at: self.now })
            }
            Row::PositionFloor(floor) => self.advance_counter(keys::POSITION_FLOOR, floor),
            _ => Err(StoreError::unsupported::<Row>()),
        }
    }
}
