//! [`EndpointRepo`] on redb.

use std::sync::Arc;

use hookwright::OrgId;
use hookwright::store::{
    AppliedWrite, Budget, Bytes, EndpointRepo, EndpointRow, EndpointSet, Fence, Listing, ManagementWrite, Registry,
    RegistryChange, RegistryEntry, Row, Store, StoreResult, StoredLaneV2, WriteResult, async_trait,
};
use itertools::Itertools;

use crate::keys;
use crate::keyspace::Entry;
use crate::rows::{OrgRow, RegistryRow};
use crate::store::{Executor, RedbStore};
use crate::tables::Tables;

#[async_trait]
impl EndpointRepo for RedbStore {
    async fn bind_key(&self, check: Bytes) -> StoreResult<Bytes> {
        self.run_call(|tables| match tables.rows.get(keys::KEY_CHECK)? {
            Some(stored) => Ok(stored),
            None => tables.rows.put(keys::KEY_CHECK.into(), &check).map(|()| check),
        })
        .await
    }

    async fn get_endpoints(&self, org: &OrgId) -> StoreResult<EndpointSet> {
        let org = org.clone();
        self.run_call(move |tables| tables.get_endpoints(&org)).await
    }

    async fn apply_management_write(&self, write: &ManagementWrite) -> StoreResult<WriteResult<AppliedWrite>> {
        let write = write.clone();
        self.run_call(move |tables| tables.apply_management_write(&write)).await
    }

    async fn list_rows(&self, listing: &Listing, budget: Budget) -> StoreResult<Vec<Row>> {
        let listing = listing.clone();
        self.run_call(move |tables| tables.list_rows(listing, budget)).await
    }

    async fn load_rows(&self, rows: &[Row]) -> StoreResult<()> {
        let rows = rows.to_vec();
        self.run_call(|tables| rows.into_iter().try_for_each(|row| tables.load_row(row))).await
    }

    async fn update_registry(&self, changes: &[RegistryChange]) -> StoreResult<Registry> {
        let changes = changes.to_vec();
        self.run_call(|tables| tables.update_registry(changes)).await
    }

    async fn apply_fence(&self, fence: &Fence) -> StoreResult<bool> {
        let fence = *fence;
        self.run_call(move |tables| tables.apply_fence(&fence)).await
    }

    async fn create_snapshot(&self) -> StoreResult<Arc<dyn Store>> {
        let Executor::Writer(writer) = &self.0 else { return Ok(Arc::new(self.clone())) };
        Ok(Arc::new(Self(Executor::Snapshot(Arc::new(writer.create_snapshot().await?)))))
    }

    async fn close(&self) {
        if let Executor::Writer(writer) = &self.0 {
            writer.stop_thread().await;
        }
    }
}

impl Tables<'_> {
    fn get_endpoints(&self, org: &OrgId) -> StoreResult<EndpointSet> {
        let endpoints = self.scan_lanes(keys::select_org_lanes(org))?.map(|entry| {
            let Entry { key, value: lane } = entry?;
            let id = keys::decode_lane_id(&key)?;
            Ok(EndpointRow::new(id.endpoint, self.rows.require(&keys::encode_config(&id))?, lane))
        });
        let endpoints = endpoints.collect::<StoreResult<_>>()?;
        Ok(EndpointSet::new(self.get_org(org)?.set_version, self.is_erasing(org)?, endpoints))
    }

    fn update_registry(&mut self, changes: Vec<RegistryChange>) -> StoreResult<Registry> {
        for RegistryChange { key, value, .. } in changes {
            match value {
                Some(value) => self.put_row(Row::RegistryEntry { key, value })?,
                None => self.rows.delete(keys::encode_registry_entry(&key))?,
            }
        }
        let rows = self.rows.scan::<RegistryRow>(keys::select_all(keys::REGISTRY_TAG))?.map_ok(|entry| entry.value);
        let entries =
            rows.map_ok(|row| RegistryEntry::new(row.key, row.value, self.now.duration_since(row.written_at)));
        let rewind_count = self.get_counter(keys::REWIND_COUNT)?;
        Ok(Registry::new(entries.try_collect()?, rewind_count, self.get_counter(keys::POSITION_FLOOR)?))
    }

    fn apply_fence(&mut self, fence: &Fence) -> StoreResult<bool> {
        let Some(jump) = fence.get_jump(self.get_counter(keys::REWIND_COUNT)?) else { return Ok(false) };
        let mut position_floor = self.get_counter(keys::POSITION_FLOOR)? + jump;
        let mut version_floor = self.get_counter(keys::VERSION_FLOOR)? + jump;
        let orgs = self.rows.list::<OrgRow>(keys::select_orgs_after(None), usize::MAX)?;
        let lanes: Vec<_> = self.scan_lanes(keys::select_lanes_after(None))?.collect::<StoreResult<_>>()?;
        for Entry { key, value: mut org } in orgs {
            org.last_position += jump;
            org.set_version += if org.set_version == 0 { 0 } else { jump };
            position_floor = position_floor.max(org.last_position);
            version_floor = version_floor.max(org.set_version);
            self.rows.put(key, &org)?;
        }
        for Entry { key, value: mut lane } in lanes {
            self.leases.fence_lane(&keys::decode_lane_id(&key)?, &mut lane, fence, jump, self.now);
            self.rows.put(key, &StoredLaneV2::from(&lane))?;
        }
        self.advance_counter(keys::POSITION_FLOOR, position_floor)?;
        self.advance_counter(keys::VERSION_FLOOR, version_floor)?;
        self.advance_counter(keys::REWIND_COUNT, fence.rewind_count).map(|()| true)
    }
}
