//! The decisions of management writes: receipts, version checks, lane actions, requeueing and erasure.

use std::ops::Range;

use bytes::Bytes;
use derive_new::new;

use crate::clock::Micros;
use crate::model::{DeliveryRow, Lane, LaneAction, LaneId, OrgId};
use crate::store::types::{
    Control, EndpointChange, EndpointRow, EndpointWrite, OutboxRow, Receipt, Requeue, Row, StoredReceipt, WriteResult,
};

/// The argument of [`apply_management_write`](crate::store::EndpointRepo::apply_management_write). A backend calls its
/// two methods, and never matches on it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ManagementWrite {
    /// Creates, updates or deletes an endpoint, and increments the set's version.
    Endpoint(EndpointWrite),
    /// Applies an action to a lane. A deleted lane, or an action that is invalid in its state, is a conflict.
    Control(Control),
    /// Queues events again. An event keeps the sequence number of its earlier delivery in the lane, if it has one. A
    /// deleted or disabled lane is a conflict.
    Requeue(Requeue),
    /// Begins the erasure of an organisation, and increments the set's version.
    Erase {
        org: OrgId,
        /// Any other version of the endpoint set is a conflict.
        expected_version: u64,
    },
}

/// The rows that a backend locks and reads for a [`ManagementWrite`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WriteScope<'a> {
    pub org: &'a OrgId,
    /// The receipt whose key to look up.
    pub receipt: Option<&'a Receipt>,
    /// The only lane that the write reads or changes.
    pub lane: Option<&'a LaneId>,
    /// The feed positions of the events to look up.
    pub event_positions: &'a [u64],
}

/// The stored state of a [`WriteScope`].
#[derive(Clone, Debug, new)]
#[non_exhaustive]
pub struct LockedState {
    /// The store's time.
    pub now: Micros,
    /// The version of the organisation's endpoint set, or 0 for an unknown organisation.
    pub set_version: u64,
    /// The highest version that any erased organisation had, or that a fence has set.
    pub version_floor: u64,
    /// The unexpired receipt with the scope's key, if there is one.
    pub receipt: Option<StoredReceipt>,
    /// The scope's lane, if it exists.
    pub lane: Option<Lane>,
    /// The scope's events that exist, in the scope's order.
    pub events: Vec<LockedEvent>,
}

/// An event that can't be pruned before the transaction ends.
#[derive(Clone, Copy, Debug, new)]
#[non_exhaustive]
pub struct LockedEvent {
    /// Its feed position.
    pub position: u64,
    /// The sequence number of its deliveries in the scope's lane, if it has any.
    pub sequence: Option<u64>,
}

/// The mutations to apply for a [`ManagementWrite`], and the result to return.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WritePlan {
    /// Empty unless `result` is [`WriteResult::Done`].
    pub mutations: Vec<Mutation>,
    /// The result to return after the commit.
    pub result: WriteResult<AppliedWrite>,
}

/// The effect of an applied [`ManagementWrite`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct AppliedWrite {
    /// The lane after a control.
    pub lane: Option<Lane>,
    /// The lane positions that a requeue assigned.
    pub queued: Range<u64>,
}

/// An unconditional change within the scope's organisation. Every [`LaneId`] is the scope's lane, which exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mutation {
    /// Sets the version of the endpoint set. An unknown organisation is created, with the position floor as its last position.
    SetVersion(u64),
    /// Loads an endpoint, a receipt or an outbox row, as [`load_rows`](crate::store::EndpointRepo::load_rows) does.
    Load(Row),
    /// Replaces an endpoint's configuration.
    SetConfig(LaneId, Bytes),
    /// Replaces a lane's state and updates when it is due. Its lease doesn't change.
    SetLane(LaneId, Lane),
    /// Inserts pending deliveries.
    InsertDeliveries(LaneId, Vec<DeliveryRow>),
    /// Marks the delivery at this position as skipped at the store's time.
    MarkSkipped(LaneId, u64),
    /// Deletes an endpoint, its lane and its lease. Its deliveries may remain until their events are pruned.
    DeleteEndpoint(LaneId),
    /// Deletes all endpoints likewise, and marks the organisation as being erased. Pruning deletes the rest.
    BeginErasure,
}

impl ManagementWrite {
    /// Returns the rows to lock and read.
    pub fn get_scope(&self) -> WriteScope<'_> {
        let (lane, receipt, event_positions) = match self {
            Self::Endpoint(write) => (&write.id, &write.receipt, &[][..]),
            Self::Control(control) => (&control.lane, &control.receipt, &[][..]),
            Self::Requeue(requeue) => (&requeue.lane, &requeue.receipt, &requeue.event_positions[..]),
            Self::Erase { org, .. } => return WriteScope { org, receipt: None, lane: None, event_positions: &[] },
        };
        WriteScope { org: &lane.org, receipt: Some(receipt), lane: Some(lane), event_positions }
    }

    /// Decides the write from `state`. It is a pure function.
    pub fn build_plan(&self, mut state: LockedState) -> WritePlan {
        if let Some(receipt) = state.receipt.take() {
            return WritePlan { mutations: Vec::new(), result: WriteResult::Repeat(receipt) };
        }
        let (mut mutations, now) = (Vec::new(), state.now);
        let Some(applied) = self.add_mutations(state, &mut mutations) else {
            return WritePlan { mutations: Vec::new(), result: WriteResult::Conflict };
        };
        if let WriteScope { org, receipt: Some(receipt), .. } = self.get_scope() {
            mutations.push(Mutation::Load(Row::from_receipt(org, receipt, applied.queued.clone(), now)));
            mutations.extend(receipt.outbox.iter().map(|item| {
                let row = OutboxRow::new(0, org.clone(), item.encoded.clone());
                Mutation::Load(Row::Outbox { topic: item.topic, row })
            }));
        }
        WritePlan { mutations, result: WriteResult::Done(applied) }
    }

    /// Returns `None` on a conflict, and the caller must then discard `mutations`.
    fn add_mutations(&self, state: LockedState, mutations: &mut Vec<Mutation>) -> Option<AppliedWrite> {
        let mut applied = AppliedWrite::default();
        match self {
            Self::Endpoint(EndpointWrite { id, expected_version, change, .. }) => {
                mutations.push(state.increment_version(*expected_version)?);
                match change.clone() {
                    EndpointChange::Create { config, lane } => {
                        let endpoint = EndpointRow::new(id.endpoint, config, lane);
                        mutations.push(Mutation::Load(Row::Endpoint { org: id.org.clone(), endpoint }));
                    }
                    EndpointChange::Update { config, ignores_attempts_in_flight } => {
                        let mut lane = state.lane?;
                        lane.increment_epoch(ignores_attempts_in_flight);
                        mutations
                            .extend([Mutation::SetConfig(id.clone(), config), Mutation::SetLane(id.clone(), lane)]);
                    }
                    EndpointChange::Delete => mutations.push(state.lane.map(|_| Mutation::DeleteEndpoint(id.clone()))?),
                }
            }
            Self::Control(Control { lane: id, action, .. }) => {
                let lane = state.lane?.apply_action(*action)?;
                if let LaneAction::Skip(position) = action {
                    mutations.push(Mutation::MarkSkipped(id.clone(), *position));
                }
                mutations.push(Mutation::SetLane(id.clone(), lane.clone()));
                applied.lane = Some(lane);
            }
            Self::Requeue(Requeue { lane: id, .. }) => {
                let mut lane = state.lane.filter(Lane::is_open)?;
                applied.queued = lane.back..lane.back + state.events.len() as u64;
                let rows = state.events.iter().map(|event| lane.push_delivery(event.position, event.sequence));
                mutations.push(Mutation::InsertDeliveries(id.clone(), rows.collect()));
                mutations.push(Mutation::SetLane(id.clone(), lane));
            }
            Self::Erase { expected_version, .. } => {
                mutations.extend([state.increment_version(*expected_version)?, Mutation::BeginErasure]);
            }
        }
        Some(applied)
    }
}

impl LockedState {
    /// Returns `None` if the endpoint set is not at `expected_version`.
    fn increment_version(&self, expected_version: u64) -> Option<Mutation> {
        let previous_version = if self.set_version == 0 { self.version_floor } else { self.set_version };
        (self.set_version == expected_version).then_some(Mutation::SetVersion(previous_version + 1))
    }
}
