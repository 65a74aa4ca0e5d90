//! The rows of an export file, in postcard. The order of the variants and fields is the file's format.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{EndpointId, EventId, EventType, OrgId};
use crate::store::{
    Bytes, DeliveryRow, EndpointRow, EventRow, Micros, OutboxRow, Row, StoredDelivery, StoredEvent, StoredLaneV2,
    StoredReceipt, TerminalFailure, Topic,
};

#[derive(Serialize, Deserialize)]
pub(super) enum FileRecord {
    KeyCheck(Bytes),
    Org { id: OrgId, set_version: u64, last_position: u64 },
    Endpoint { org: OrgId, id: EndpointId, config: Bytes, lane: StoredLaneV2 },
    Event { org: OrgId, position: u64, published_at: Micros, event: FileEvent, deliveries: Vec<FileDelivery> },
    Receipt { org: OrgId, key: [u8; 32], expires_at: Micros, response: Bytes, queued: Range<u64> },
    Outbox(#[serde(with = "FileTopic")] Topic, u64, OrgId, Bytes),
    RegistryEntry { key: String, value: Bytes },
    PositionFloor(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Topic")]
enum FileTopic {
    Events,
    Notices,
    Audit,
    Consumer(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileEvent {
    id: EventId,
    kind: EventType,
    object: (String, String),
    created_at: Micros,
    details: Bytes,
    data: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileDelivery {
    endpoint: EndpointId,
    position: u64,
    sequence: u64,
    event_position: u64,
    failure: Option<TerminalFailure>,
    attempts: Vec<Bytes>,
}

impl From<Row> for FileRecord {
    fn from(row: Row) -> Self {
        match row {
            Row::KeyCheck(check) => Self::KeyCheck(check),
            Row::Org { id, set_version, last_position } => Self::Org { id, set_version, last_position },
            Row::Endpoint { org, endpoint: EndpointRow { id, config, lane } } => {
                Self::Endpoint { org, id, config, lane: (&lane).into() }
            }
            Row::Event { org, event: StoredEvent { position, published_at, row }, deliveries } => {
                let EventRow { id, kind, object, created_at, details, data } = Arc::unwrap_or_clone(row);
                let event = FileEvent { id, kind, object: (object.kind, object.id), created_at, details, data };
                let deliveries = deliveries.into_iter().map(|StoredDelivery { endpoint, row, failure, attempts }| {
                    let DeliveryRow { position, sequence, event_position } = row;
                    FileDelivery { endpoint, position, sequence, event_position, failure, attempts }
                });
                Self::Event { org, position, published_at, event, deliveries: deliveries.collect() }
            }
            Row::Receipt { org, key, expires_at, receipt: StoredReceipt { response, queued } } => {
                Self::Receipt { org, key, expires_at, response, queued }
            }
            Row::Outbox { topic, row: OutboxRow { id, org, encoded } } => Self::Outbox(topic, id, org, encoded),
            Row::RegistryEntry { key, value } => Self::RegistryEntry { key, value },
            Row::PositionFloor(floor) => Self::PositionFloor(floor),
        }
    }
}

impl From<FileRecord> for Row {
    fn from(record: FileRecord) -> Self {
        match record {
            FileRecord::KeyCheck(check) => Self::KeyCheck(check),
            FileRecord::Org { id, set_version, last_position } => Self::Org { id, set_version, last_position },
            FileRecord::Endpoint { org, id, config, lane } => {
                Self::Endpoint { org, endpoint: EndpointRow::new(id, config, lane.into()) }
            }
            FileRecord::Event { org, position, published_at, event, deliveries } => {
                let FileEvent { id, kind, object, created_at, details, data } = event;
                let row = Arc::new(EventRow::new(id, kind, object.into(), created_at, details, data));
                let deliveries = deliveries.into_iter().map(|delivery| {
                    let row = DeliveryRow::new(delivery.position, delivery.sequence, delivery.event_position);
                    StoredDelivery::new(delivery.endpoint, row, delivery.failure, delivery.attempts)
                });
                let event = StoredEvent::new(position, published_at, row);
                Self::Event { org, event, deliveries: deliveries.collect() }
            }
            FileRecord::Receipt { org, key, expires_at, response, queued } => {
                Self::Receipt { org, key, expires_at, receipt: StoredReceipt::new(response, queued) }
            }
            FileRecord::Outbox(topic, id, org, encoded) => {
                Self::Outbox { topic, row: OutboxRow::new(id, org, encoded) }
            }
            FileRecord::RegistryEntry { key, value } => Self::RegistryEntry { key, value },
            FileRecord::PositionFloor(floor) => Self::PositionFloor(floor),
        }
    }
}
