//! Everything that the store holds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hookwright::store::{
    Bytes, DeliveryRow, EndpointSet, EventRow, Lane, LaneId, LeaseTable, Micros, OutboxItem, OutboxRow, Receipt,
    StoredReceipt, TerminalFailure, Topic, WriteResult,
};
use hookwright::{EndpointId, EventId, OrgId};

#[derive(Clone, Default)]
pub(crate) struct State {
    pub(crate) key_check: Option<Bytes>,
    pub(crate) orgs: BTreeMap<OrgId, Org>,
    pub(crate) leases: LeaseTable,
    pub(crate) outbox: BTreeMap<(Topic, u64), OutboxRow>,
    pub(crate) last_outbox_id: u64,
    /// The highest version that an erased organisation had.
    pub(crate) version_floor: u64,
    pub(crate) position_floor: u64,
    pub(crate) rewind_count: u64,
    pub(crate) registry: BTreeMap<String, RegistryValue>,
}

#[derive(Clone)]
pub(crate) struct RegistryValue {
    pub(crate) value: Bytes,
    pub(crate) written_at: Micros,
}

#[derive(Clone, Default)]
pub(crate) struct Org {
    pub(crate) set_version: u64,
    pub(crate) erasing: bool,
    pub(crate) endpoints: BTreeMap<EndpointId, Endpoint>,
    pub(crate) feed: BTreeMap<u64, Event>,
    pub(crate) last_position: u64,
    pub(crate) positions: BTreeMap<EventId, u64>,
    /// Each with the time that it expires.
    pub(crate) receipts: BTreeMap<[u8; 32], (StoredReceipt, Micros)>,
}

#[derive(Clone)]
pub(crate) struct Event {
    pub(crate) row: Arc<EventRow>,
    pub(crate) published_at: Micros,
    /// The endpoint and lane position of each of its deliveries.
    pub(crate) deliveries: Vec<(EndpointId, u64)>,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) config: Bytes,
    pub(crate) lane: Lane,
    pub(crate) log: BTreeMap<u64, Delivery>,
}

#[derive(Clone)]
pub(crate) struct Delivery {
    pub(crate) row: DeliveryRow,
    pub(crate) gave_up: Option<TerminalFailure>,
    pub(crate) gave_up_at: Option<Micros>,
    pub(crate) attempts: Vec<Bytes>,
}

impl State {
    pub(crate) fn endpoint(&self, id: &LaneId) -> Option<(&Org, &Endpoint)> {
        let org = self.orgs.get(&id.org)?;
        Some((org, org.endpoints.get(&id.endpoint)?))
    }

    /// Runs a write unless its receipt is known, and keeps the receipt unless the write is a conflict, which it says
    /// with `None`. With its result it gives the positions for the receipt.
    pub(crate) fn write<T>(
        &mut self,
        id: &OrgId,
        receipt: Option<&Receipt>,
        now: Micros,
        write: impl FnOnce(&mut Org, &mut LeaseTable) -> Option<(T, Range<u64>)>,
    ) -> WriteResult<T> {
        let mut new = None;
        let org = self
            .orgs
            .get_mut(id)
            .unwrap_or_else(|| new.insert(Org { last_position: self.position_floor, ..Org::default() }));
        if let Some(kept) = receipt.and_then(|receipt| org.receipt(&receipt.key, now)) {
            return WriteResult::Repeat(kept);
        }
        let Some((result, queued)) = write(org, &mut self.leases) else { return WriteResult::Conflict };
        if let Some(Receipt { key, response: answer, ttl, .. }) = receipt {
            org.receipts.insert(*key, (StoredReceipt { response: answer.clone(), queued }, now + *ttl));
        }
        self.orgs.extend(new.map(|org| (id.clone(), org)));
        for item in receipt.into_iter().flat_map(|receipt| &receipt.outbox) {
            self.post(id, item.clone());
        }
        WriteResult::Done(result)
    }

    pub(crate) fn post(&mut self, org: &OrgId, OutboxItem { topic, encoded }: OutboxItem) {
        self.last_outbox_id += 1;
        self.outbox
            .insert((topic, self.last_outbox_id), OutboxRow { id: self.last_outbox_id, org: org.clone(), encoded });
    }
}

impl Org {
    pub(crate) fn raise_version(&mut self, floor: u64) {
        self.set_version = EndpointSet::next_version(self.set_version, floor);
    }

    pub(crate) fn receipt(&self, key: &[u8; 32], now: Micros) -> Option<StoredReceipt> {
        self.receipts.get(key).filter(|(_, expires_at)| now < *expires_at).map(|(kept, _)| kept.clone())
    }
}

impl Event {
    /// The positions of its deliveries in one endpoint's lane.
    pub(crate) fn deliveries_to(&self, endpoint: EndpointId) -> impl Iterator<Item = u64> {
        self.deliveries.iter().filter(move |(id, _)| *id == endpoint).map(|(_, position)| *position)
    }
}

impl Endpoint {
    pub(crate) fn push(&mut self, event: u64, sequence: Option<u64>) -> DeliveryRow {
        let row = self.lane.push_delivery(event, sequence);
        self.log.insert(row.position, Delivery { row, gave_up: None, gave_up_at: None, attempts: Vec::new() });
        row
    }

    pub(crate) fn give_up(&mut self, position: u64, how: TerminalFailure, now: Micros) {
        self.log
            .entry(position)
            .and_modify(|delivery| (delivery.gave_up, delivery.gave_up_at) = (Some(how), Some(now)));
    }
}
