//! Reads the state for a management write, and applies the mutations that the engine plans from it.

use hookwright::OrgId;
use hookwright::store::{
    LaneId, LockedEvent, LockedState, Micros, Mutation, StoreError, StoreResult, TerminalFailure, WriteScope,
};

use crate::state::{Endpoint, Org, State};

impl State {
    pub(crate) fn read_scope(&self, scope: WriteScope<'_>, now: Micros) -> LockedState {
        let endpoint = scope.lane.and_then(|id| self.get_endpoint(id));
        let events = scope.event_positions.iter().filter_map(|&position| {
            let earlier = self.get_event(scope.org, position)?.list_deliveries(scope.lane?.endpoint).next();
            Some(LockedEvent::new(position, earlier.and_then(|earlier| Some(endpoint?.log[&earlier].row.sequence))))
        });
        let receipt = scope.receipt.and_then(|receipt| self.get_receipt(scope.org, &receipt.key, now));
        let lane = endpoint.map(|endpoint| endpoint.lane.clone());
        LockedState::new(now, self.get_set_version(scope.org), self.version_floor, receipt, lane, events.collect())
    }

    pub(crate) fn apply_mutation(&mut self, org_id: &OrgId, mutation: Mutation, now: Micros) -> StoreResult<()> {
        let org = self.orgs.entry(org_id.clone()).or_insert_with(|| Org::new(self.position_floor));
        match mutation {
            Mutation::SetVersion(version) => org.set_version = version,
            Mutation::Load(row) => self.load_row(row, now)?,
            Mutation::SetConfig(id, config) => org.require_endpoint(&id)?.config = config,
            Mutation::SetLane(id, lane) => {
                self.leases.schedule_lane(&id, &lane, now);
                org.require_endpoint(&id)?.lane = lane;
            }
            Mutation::InsertDeliveries(id, rows) => {
                for row in rows {
                    org.require_endpoint(&id)?.insert_delivery(row, Vec::new());
                    let event = org.feed.entry(row.event_position);
                    event.and_modify(|event| event.deliveries.push((id.endpoint, row.position)));
                }
            }
            Mutation::MarkSkipped(id, position) => {
                org.require_endpoint(&id)?.mark_failed(position, TerminalFailure::Skipped, now);
            }
            Mutation::DeleteEndpoint(id) => {
                org.endpoints.remove(&id.endpoint);
                self.leases.remove_lane(&id);
            }
            Mutation::BeginErasure => {
                org.is_erasing = true;
                for endpoint in std::mem::take(&mut org.endpoints).into_keys() {
                    self.leases.remove_lane(&LaneId { org: org_id.clone(), endpoint });
                }
            }
            _ => return Err(StoreError::unsupported::<Mutation>()),
        }
        Ok(())
    }
}

impl Org {
    fn require_endpoint(&mut self, id: &LaneId) -> StoreResult<&mut Endpoint> {
        self.endpoints.get_mut(&id.endpoint).ok_or_else(|| StoreError::corrupt("a mutation names an unknown endpoint"))
    }
}
