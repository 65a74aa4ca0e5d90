//! A store's contents as rows, for export, import and rekeying.

use bytes::Bytes;
use derive_new::new;

use super::{EndpointRow, OutboxRow, Receipt, StoredEvent, StoredReceipt, Topic};
use crate::clock::Micros;
use crate::model::{DeliveryRow, EndpointId, OrgId, TerminalFailure};

/// Selects rows to [list](crate::store::EndpointRepo::list_rows). It covers the rows that no other method enumerates.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// [`Row::Org`] for each organisation that has been written to, in the byte order of their ids.
    Orgs {
        /// Only ids after this one.
        after: Option<OrgId>,
    },
    /// [`Row::Receipt`] for each unexpired receipt of an organisation, in the byte order of their keys.
    Receipts {
        org: OrgId,
        /// Only keys after this one.
        after: Option<[u8; 32]>,
    },
    /// [`Row::Outbox`] for each row of a topic, lowest id first.
    Outbox {
        topic: Topic,
        /// Only ids above this one.
        after: u64,
    },
}

/// A unit of a store's contents. Each variant describes the effect of [loading](crate::store::EndpointRepo::load_rows) it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Row {
    /// Replaces the master-key check.
    KeyCheck(Bytes),
    /// Inserts an organisation. It precedes the organisation's other rows.
    Org {
        id: OrgId,
        /// The version of its endpoint set.
        set_version: u64,
        /// The position of its last event.
        last_position: u64,
    },
    /// Inserts an endpoint, whose lane has no lease. It precedes the endpoint's deliveries.
    Endpoint { org: OrgId, endpoint: EndpointRow },
    /// Inserts an event. An organisation's events are loaded in the order of their positions.
    Event {
        org: OrgId,
        event: StoredEvent,
        /// All its deliveries.
        deliveries: Vec<StoredDelivery>,
    },
    /// Inserts or replaces a receipt, unless the organisation is unknown or being erased.
    Receipt { org: OrgId, key: [u8; 32], expires_at: Micros, receipt: StoredReceipt },
    /// Appends a row to the outbox, under a new id.
    Outbox { topic: Topic, row: OutboxRow },
    /// Inserts or replaces an entry of the registry.
    RegistryEntry { key: String, value: Bytes },
    /// Raises the [position floor](super::Registry::position_floor) to at least this value.
    PositionFloor(u64),
}

impl Row {
    /// Creates the row that stores `receipt` for a write to `org` at `now`, which assigned the lane positions `queued`.
    pub fn from_receipt(org: &OrgId, receipt: &Receipt, queued: std::ops::Range<u64>, now: Micros) -> Self {
        let stored = StoredReceipt::new(receipt.response.clone(), queued);
        Self::Receipt { org: org.clone(), key: receipt.key, expires_at: now + receipt.ttl, receipt: stored }
    }
}

/// A delivery with its outcome and attempts.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct StoredDelivery {
    pub endpoint: EndpointId,
    pub row: DeliveryRow,
    /// Present if it ended without success. The time of loading counts as the time of the failure.
    pub failure: Option<TerminalFailure>,
    /// Its encoded attempts, in order.
    pub attempts: Vec<Bytes>,
}
