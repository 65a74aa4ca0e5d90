//! [`DeliveryQueue`] in memory.

use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use hookwright::store::{
    Budget, BusyLane, Checkpoint, CheckpointDecision, CheckpointResult, Claim, ClaimResult, Control, DeliveryQueue,
    Lane, LaneAction, LaneId, LaneRead, LaneView, LogPage, LogQuery, LogRow, MAX_REPLY_BYTES, Micros, PendingDelivery,
    Requeue, StoreResult, TerminalFailure, WriteResult, async_trait,
};

use crate::MemoryStore;
use crate::state::{Delivery, Org, State};

#[async_trait]
impl DeliveryQueue for MemoryStore {
    async fn claim_lanes(&self, claim: &Claim) -> StoreResult<ClaimResult> {
        let (mut state, now) = self.lock();
        let (leases, mut room) = (state.leases.claim_lanes(claim, now).into_iter(), MAX_REPLY_BYTES);
        let lanes =
            leases.filter_map(|lease| state.view(&lease.lane, 0, claim.prefetch, &mut room).map(|view| (lease, view)));
        Ok(ClaimResult { lanes: lanes.collect(), next_due_in: state.leases.get_next_due_in(now) })
    }

    async fn read_lanes(&self, reads: &[LaneRead]) -> StoreResult<Vec<Option<LaneView>>> {
        let (state, mut room) = (self.state.lock(), MAX_REPLY_BYTES);
        Ok(reads.iter().map(|read| state.view(&read.lane, read.from, read.budget, &mut room)).collect())
    }

    async fn write_checkpoints(&self, records: &[Checkpoint]) -> StoreResult<Vec<CheckpointResult>> {
        let (mut state, now) = self.lock();
        Ok(records.iter().map(|record| state.record(record, now)).collect())
    }

    async fn control_lane(&self, control: &Control) -> StoreResult<WriteResult<Lane>> {
        let ((mut state, now), id) = (self.lock(), &control.lane);
        Ok(state.write(&id.org, Some(&control.receipt), now, |org, leases| {
            let endpoint = org.endpoints.get_mut(&id.endpoint)?;
            endpoint.lane = endpoint.lane.apply_action(control.action)?;
            if let LaneAction::Skip(position) = control.action {
                endpoint.give_up(position, TerminalFailure::Skipped, now);
            }
            leases.schedule_lane(id, &endpoint.lane, now);
            Some((endpoint.lane, 0..0))
        }))
    }

    async fn requeue_events(&self, requeue: &Requeue) -> StoreResult<WriteResult<Range<u64>>> {
        let ((mut state, now), id) = (self.lock(), &requeue.lane);
        Ok(state.write(&id.org, Some(&requeue.receipt), now, |org, leases| {
            let endpoint = org.endpoints.get_mut(&id.endpoint).filter(|endpoint| endpoint.lane.is_open())?;
            let first = endpoint.lane.back;
            for &position in &requeue.event_positions {
                let Some(event) = org.feed.get_mut(&position) else { continue };
                let sequence = event.deliveries_to(id.endpoint).next().map(|at| endpoint.log[&at].row.sequence);
                event.deliveries.push((id.endpoint, endpoint.push(position, sequence).position));
            }
            leases.schedule_lane(id, &endpoint.lane, now);
            Some((first..endpoint.lane.back, first..endpoint.lane.back))
        }))
    }

    async fn list_deliveries(&self, id: &LaneId, query: &LogQuery) -> StoreResult<Option<LogPage>> {
        let state = self.state.lock();
        let Some((org, endpoint)) = state.endpoint(id) else { return Ok(None) };
        let newest_first = endpoint.log.range(query.get_range(&endpoint.lane)).rev().map(|(_, delivery)| delivery);
        let candidates = newest_first
            .filter(|delivery| query.get_terminal_failure().is_none_or(|how| delivery.gave_up == Some(how)));
        query.build_page(endpoint.lane, candidates.map(|delivery| Ok(log_row(org, &endpoint.lane, delivery)))).map(Some)
    }

    async fn find_deliveries(&self, id: &LaneId, events: &[u64]) -> StoreResult<Option<(Lane, Vec<LogRow>)>> {
        Ok(self.state.lock().endpoint(id).map(|(org, endpoint)| {
            let events = events.iter().filter_map(|position| org.feed.get(position));
            let positions = events.flat_map(|event| event.deliveries_to(id.endpoint));
            (endpoint.lane, positions.map(|at| log_row(org, &endpoint.lane, &endpoint.log[&at])).collect())
        }))
    }

    async fn list_busy_lanes(&self, after: Option<&LaneId>, limit: usize) -> StoreResult<Vec<BusyLane>> {
        let (state, now) = self.lock();
        let orgs = state.orgs.range((after.map_or(Unbounded, |after| Included(&after.org)), Unbounded));
        let lanes = orgs.flat_map(|(org, state)| {
            let busy = state.endpoints.iter().filter(|(_, endpoint)| !endpoint.lane.is_idle());
            busy.map(|(&endpoint, state)| (LaneId { org: org.clone(), endpoint }, state.lane))
        });
        Ok(lanes
            .filter(|(id, _)| Some(id) > after)
            .take(limit)
            .map(|(id, lane)| state.leases.describe_lane(id, lane, now))
            .collect())
    }
}

impl State {
    fn view(&self, id: &LaneId, from: u64, mut budget: Budget, room: &mut usize) -> Option<LaneView> {
        let (org, endpoint) = self.endpoint(id)?;
        let pending = endpoint.log.range(from.max(endpoint.lane.progress.front)..).map(|(_, delivery)| {
            PendingDelivery { delivery: delivery.row, event: Arc::clone(&org.feed[&delivery.row.event_position].row) }
        });
        let deliveries = pending.take_while(|pending| budget.take_row_within(pending.event.data.len(), room)).collect();
        Some(LaneView { lane: endpoint.lane, config: endpoint.config.clone(), deliveries })
    }

    fn record(&mut self, record: &Checkpoint, now: Micros) -> CheckpointResult {
        let id = &record.lease.lane;
        let Some(Org { endpoints, feed, .. }) = self.orgs.get_mut(&id.org) else { return CheckpointResult::Lost };
        let Some(endpoint) = endpoints.get_mut(&id.endpoint) else { return CheckpointResult::Lost };
        let lacks_delivery = record.attempted.iter().any(|attempted| {
            let stored_id =
                endpoint.log.get(&attempted.position).map(|delivery| feed[&delivery.row.event_position].row.id);
            attempted.position >= endpoint.lane.progress.front && stored_id != Some(attempted.event_id)
        });
        endpoint.lane = match self.leases.check_checkpoint(record, endpoint.lane, lacks_delivery, now) {
            CheckpointDecision::Apply(lane) => lane,
            CheckpointDecision::Reply(reply) => return reply,
        };
        for attempt in &record.attempts {
            let Some(delivery) = endpoint.log.get_mut(&attempt.position) else { continue };
            delivery.attempts.reserve_exact(1);
            delivery.attempts.push(attempt.encoded.clone());
        }
        for &(position, how) in &record.failed {
            endpoint.give_up(position, how, now);
        }
        let lane = endpoint.lane;
        record.outbox.iter().for_each(|item| self.post(&id.org, item.clone()));
        CheckpointResult::Done(lane)
    }
}

fn log_row(org: &Org, lane: &Lane, delivery: &Delivery) -> LogRow {
    let event = &org.feed[&delivery.row.event_position].row;
    LogRow {
        delivery: delivery.row,
        event_id: event.id,
        event_type: event.kind.clone(),
        status: lane.get_delivery_status(delivery.row.position, delivery.gave_up),
        attempts: delivery.attempts.clone(),
    }
}
