//! [`EndpointRepo`] in memory.

use std::sync::Arc;

use hookwright::OrgId;
use hookwright::store::{
    AppliedWrite, Budget, Bytes, EndpointRepo, EndpointRow, EndpointSet, Fence, LaneId, Listing, ManagementWrite,
    Registry, RegistryChange, RegistryEntry, Row, Store, StoreResult, WriteResult, async_trait,
};

use crate::MemoryStore;
use crate::state::{RegistryValue, State};

#[async_trait]
impl EndpointRepo for MemoryStore {
    async fn bind_key(&self, check: Bytes) -> StoreResult<Bytes> {
        Ok(self.state.lock().key_check.get_or_insert(check).clone())
    }

    async fn get_endpoints(&self, org: &OrgId) -> StoreResult<EndpointSet> {
        let state = self.state.lock();
        let Some(org) = state.orgs.get(org) else { return Ok(EndpointSet::default()) };
        let rows =
            org.endpoints.iter().map(|(&id, stored)| EndpointRow::new(id, stored.config.clone(), stored.lane.clone()));
        Ok(EndpointSet::new(org.set_version, org.is_erasing, rows.collect()))
    }

    async fn apply_management_write(&self, write: &ManagementWrite) -> StoreResult<WriteResult<AppliedWrite>> {
        let (mut state, now, scope) = (self.state.lock(), self.get_time(), write.get_scope());
        let plan = write.build_plan(state.read_scope(scope, now));
        plan.mutations.into_iter().try_for_each(|mutation| state.apply_mutation(scope.org, mutation, now))?;
        Ok(plan.result)
    }

    async fn list_rows(&self, listing: &Listing, budget: Budget) -> StoreResult<Vec<Row>> {
        self.state.lock().list_rows(listing, budget, self.get_time())
    }

    async fn load_rows(&self, rows: &[Row]) -> StoreResult<()> {
        let (mut state, now) = (self.state.lock(), self.get_time());
        rows.iter().try_for_each(|row| state.load_row(row.clone(), now))
    }

    async fn update_registry(&self, changes: &[RegistryChange]) -> StoreResult<Registry> {
        let (mut state, now) = (self.state.lock(), self.get_time());
        for change in changes.iter().cloned() {
            match change.value {
                Some(value) => state.registry.insert(change.key, RegistryValue { value, written_at: now }),
                None => state.registry.remove(&change.key),
            };
        }
        let entries = state.registry.iter().map(|(key, RegistryValue { value, written_at })| {
            RegistryEntry::new(key.clone(), value.clone(), now.duration_since(*written_at))
        });
        Ok(Registry::new(entries.collect(), state.rewind_count, state.position_floor))
    }

    async fn apply_fence(&self, fence: &Fence) -> StoreResult<bool> {
        let (mut state, now) = (self.state.lock(), self.get_time());
        let Some(jump) = fence.get_jump(state.rewind_count) else { return Ok(false) };
        let State { orgs, leases, position_floor, version_floor, rewind_count, .. } = &mut *state;
        *position_floor += jump;
        *version_floor += jump;
        *rewind_count = fence.rewind_count;
        for (org_id, org) in orgs {
            org.last_position += jump;
            org.set_version += if org.set_version == 0 { 0 } else { jump };
            *position_floor = org.last_position.max(*position_floor);
            *version_floor = org.set_version.max(*version_floor);
            for (&endpoint, stored) in &mut org.endpoints {
                leases.fence_lane(&LaneId { org: org_id.clone(), endpoint }, &mut stored.lane, fence, jump, now);
            }
        }
        Ok(true)
    }

    async fn create_snapshot(&self) -> StoreResult<Arc<dyn Store>> {
        Ok(Arc::new(self.create_backup()))
    }
}
