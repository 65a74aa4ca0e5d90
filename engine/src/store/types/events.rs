//! Events, and the argument and result of an append.

use std::sync::Arc;

use bytes::Bytes;
use derive_new::new;

use super::{Receipt, StoredReceipt, Watermark, WriteResult};
use crate::clock::Micros;
use crate::model::{DeliveryRow, EndpointId, EventId, EventType, Lane, Object, OrgId};

/// The content of an event.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct EventRow {
    pub id: EventId,
    pub kind: EventType,
    /// The object that changed. Its strings may contain any character, including NUL.
    pub object: Object,
    /// The time of the change. It is not monotonic in the feed position.
    pub created_at: Micros,
    /// The encoded fields that only the engine reads.
    pub details: Bytes,
    /// A [`Budget`](super::Budget) counts its length.
    pub data: Bytes,
}

/// An event with its position in the feed.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct StoredEvent {
    /// Its position in its organisation's feed.
    pub position: u64,
    /// The store's time when it was appended.
    pub published_at: Micros,
    pub row: Arc<EventRow>,
}

/// Events of one organisation, to be stored atomically.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Append {
    pub org: OrgId,
    /// The version of the endpoint set that was used to route the events.
    pub set_version: u64,
    /// The events, in order. Their ids are distinct.
    pub events: Vec<RoutedEvent>,
    /// Present if the publisher gave an idempotency key.
    pub receipt: Option<Receipt>,
    /// The rows of [`Topic::Events`](super::Topic::Events) that the events were read from. The append doesn't delete them.
    pub outbox_ids: Vec<u64>,
}

impl Append {
    /// Returns the result of an append that must write nothing.
    ///
    /// It is a repeat if there is a `stored_receipt`: an unexpired one with the append's key. Otherwise it is a conflict
    /// if the organisation's `set_version` differs, or if one of the `outbox_ids` has been deleted.
    pub fn get_rejection(
        &self,
        stored_receipt: Option<StoredReceipt>,
        set_version: u64,
        has_outbox_rows: bool,
    ) -> Option<WriteResult<AppendResult>> {
        let is_conflict = set_version != self.set_version || !has_outbox_rows;
        stored_receipt.map(WriteResult::Repeat).or(is_conflict.then_some(WriteResult::Conflict))
    }
}

/// An event and the endpoints that receive it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct RoutedEvent {
    pub event: Arc<EventRow>,
    /// Distinct endpoints of the set at [`Append::set_version`].
    pub targets: Vec<EndpointId>,
}

/// The effect of an applied append.
#[derive(Clone, Debug, Default, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct AppendResult {
    /// The new deliveries, in the order of their events.
    pub queued: Vec<QueuedDelivery>,
    /// The last event that was stored, if any was.
    pub watermark: Option<Watermark>,
}

/// A delivery that an append has committed. The engine sends it without reading it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct QueuedDelivery {
    /// The event's index in [`Append::events`].
    pub index: usize,
    pub endpoint: EndpointId,
    pub delivery: DeliveryRow,
    /// The lane's [epoch](Lane::epoch) at the commit.
    pub epoch: u64,
    /// Whether the lane was active and its `not_before` had passed.
    pub is_ready: bool,
}

impl QueuedDelivery {
    /// Describes `delivery`, which was pushed on `lane` at `now`.
    pub fn from_lane(index: usize, endpoint: EndpointId, delivery: DeliveryRow, lane: &Lane, now: Micros) -> Self {
        Self::new(index, endpoint, delivery, lane.epoch, lane.has_work() && lane.not_before <= Some(now))
    }
}
