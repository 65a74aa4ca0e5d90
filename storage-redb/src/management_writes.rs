//! Reads the state for a management write, and applies the mutations that the engine plans from it.

use hookwright::OrgId;
use hookwright::store::{
    AppliedWrite, LaneId, LockedEvent, LockedState, ManagementWrite, Mutation, StoreError, StoreResult,
    TerminalFailure, WriteResult, WriteScope,
};

use crate::keys;
use crate::rows::{FeedRow, OrgRow};
use crate::tables::Tables;

impl Tables<'_> {
    pub(crate) fn apply_management_write(&mut self, write: &ManagementWrite) -> StoreResult<WriteResult<AppliedWrite>> {
        let scope = write.get_scope();
        let plan = write.build_plan(self.read_scope(scope)?);
        plan.mutations.into_iter().try_for_each(|mutation| self.apply_mutation(scope.org, mutation))?;
        Ok(plan.result)
    }

    fn read_scope(&self, scope: WriteScope<'_>) -> StoreResult<LockedState> {
        let (mut lane, mut events) = (None, Vec::new());
        if let Some(id) = scope.lane {
            lane = self.get_lane(id)?;
            for &position in scope.event_positions {
                let Some(event) = self.get_feed_row(scope.org, position)? else { continue };
                let earlier = event.list_deliveries(id.endpoint).next().map(|at| self.require_log_entry(id, at));
                events.push(LockedEvent::new(position, earlier.transpose()?.map(|entry| entry.sequence)));
            }
        }
        let receipt = scope.receipt.map_or(Ok(None), |receipt| self.get_receipt(scope.org, &receipt.key))?;
        let set_version = self.get_org(scope.org)?.set_version;
        Ok(LockedState::new(self.now, set_version, self.get_counter(keys::VERSION_FLOOR)?, receipt, lane, events))
    }

    fn apply_mutation(&mut self, org: &OrgId, mutation: Mutation) -> StoreResult<()> {
        match mutation {
            Mutation::SetVersion(set_version) => self.put_org(org, &OrgRow { set_version, ..self.get_org(org)? }),
            Mutation::Load(row) => self.load_row(row),
            Mutation::SetConfig(id, config) => self.rows.put(keys::encode_config(&id), &config),
            Mutation::SetLane(id, lane) => self.put_lane(&id, &lane),
            Mutation::InsertDeliveries(id, rows) => rows.into_iter().try_for_each(|row| {
                let key = keys::encode_feed_row(org, row.event_position);
                let mut event: FeedRow = self.rows.require(&key)?;
                event.deliveries.push(self.put_delivery(id.endpoint, row, Vec::new())?);
                self.rows.put(key, &event)
            }),
            Mutation::MarkSkipped(id, position) => self.mark_failed(id.endpoint, position, TerminalFailure::Skipped),
            Mutation::DeleteEndpoint(id) => self.delete_endpoint(&id),
            Mutation::BeginErasure => {
                for entry in self.rows.list::<()>(keys::select_org_lanes(org), usize::MAX)? {
                    self.delete_endpoint(&keys::decode_lane_id(&entry.key)?)?;
                }
                self.rows.put(keys::encode_erasure_marker(org), &())
            }
            _ => Err(StoreError::unsupported::<Mutation>()),
        }
    }

    fn delete_endpoint(&mut self, id: &LaneId) -> StoreResult<()> {
        self.leases.remove_lane(id);
        self.rows.delete(keys::encode_config(id))?;
        self.rows.delete(keys::encode_lane(id))
    }
}
