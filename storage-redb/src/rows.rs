//! Row values, encoded with postcard. Their fields and the fields' order are part of the file format.

use std::ops::Range;

use hookwright::store::{Bytes, DeliveryRow, EventRow, Micros, TerminalFailure};
use hookwright::{EndpointId, EventId, EventType, OrgId};
use serde::{Deserialize, Serialize};

use crate::payloads::PayloadRef;

#[derive(Serialize, Deserialize)]
pub(crate) struct OrgRow {
    pub(crate) set_version: u64,
    pub(crate) last_position: u64,
    pub(crate) latest_created_at: Micros,
}

impl OrgRow {
    pub(crate) fn new(set_version: u64, last_position: u64) -> Self {
        Self { set_version, last_position, latest_created_at: Micros::MIN }
    }
}

/// An event without its payload.
#[derive(Serialize, Deserialize)]
pub(crate) struct FeedRow {
    /// The maximum `created_at` up to this position. It is monotonic, which allows a binary search.
    pub(crate) latest_created_at: Micros,
    pub(crate) published_at: Micros,
    pub(crate) payload: PayloadRef,
    pub(crate) id: EventId,
    pub(crate) kind: EventType,
    pub(crate) object_kind: String,
    pub(crate) object_id: String,
    pub(crate) created_at: Micros,
    pub(crate) details: Bytes,
    pub(crate) deliveries: Vec<DeliveryRef>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeliveryRef {
    pub(crate) endpoint: EndpointId,
    pub(crate) position: u64,
}

impl FeedRow {
    pub(crate) fn into_event(self, data: Bytes) -> EventRow {
        let object = (self.object_kind, self.object_id).into();
        EventRow::new(self.id, self.kind, object, self.created_at, self.details, data)
    }

    /// Returns the lane positions of the event's deliveries to `endpoint`.
    pub(crate) fn list_deliveries(&self, endpoint: EndpointId) -> impl Iterator<Item = u64> {
        self.deliveries.iter().filter(move |delivery| delivery.endpoint == endpoint).map(|delivery| delivery.position)
    }
}

/// An entry in the index of all events by publication time, which pruning scans.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgeRow {
    pub(crate) org: OrgId,
    pub(crate) position: u64,
}

/// A delivery and its attempts.
#[derive(Serialize, Deserialize)]
pub(crate) struct LogEntry {
    pub(crate) sequence: u64,
    pub(crate) event_position: u64,
    pub(crate) failure: Option<TerminalFailure>,
    pub(crate) attempts: Vec<Bytes>,
}

impl LogEntry {
    pub(crate) fn to_delivery(&self, position: u64) -> DeliveryRow {
        DeliveryRow::new(position, self.sequence, self.event_position)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReceiptRow {
    pub(crate) expires_at: Micros,
    pub(crate) response: Bytes,
    pub(crate) queued: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OutboxEntry {
    pub(crate) org: OrgId,
    pub(crate) encoded: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RegistryRow {
    pub(crate) key: String,
    pub(crate) value: Bytes,
    pub(crate) written_at: Micros,
}
