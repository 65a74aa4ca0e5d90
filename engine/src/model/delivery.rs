//! The delivery log: one delivery per event and endpoint, and its attempts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EventId, EventType};

/// A delivery's id, unique within its endpoint. A redelivery gets a new id but keeps the sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(transparent)]
pub struct DeliveryId(pub u64);

/// The delivery of one event to one endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Delivery {
    /// The delivery's id, which increases within the endpoint. A redelivery gets a new id.
    pub id: DeliveryId,
    /// The event's id.
    pub event_id: EventId,
    /// The event's type.
    pub event_type: EventType,
    /// The event's sequence number for this endpoint. A redelivery keeps it.
    pub sequence: u64,
    /// The delivery's status.
    pub status: DeliveryStatus,
    /// The time of the next attempt, if a retry is scheduled.
    #[cfg_attr(feature = "json-schema", schemars(with = "Option<super::DateTime>"))]
    pub next_attempt_at: Option<Timestamp>,
    /// The attempts, oldest first.
    pub attempts: Vec<Attempt>,
}

/// The status of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeliveryStatus {
    /// The delivery is queued, or a retry is scheduled.
    Pending,
    /// The receiver responded with a 2xx status.
    Succeeded,
    /// The last attempt that the retry schedule allows has failed.
    Exhausted,
    /// The delivery was skipped manually, or the event is no longer visible to the endpoint.
    Skipped,
}

/// One HTTP request to a receiver, and its result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// The attempt number, starting at 1 for each delivery.
    pub number: u32,
    /// The start time.
    #[cfg_attr(feature = "json-schema", schemars(with = "super::DateTime"))]
    pub started_at: Timestamp,
    /// The duration in milliseconds.
    pub duration_ms: u64,
    /// The HTTP status code, if a response was received.
    pub status_code: Option<u16>,
    /// The error message, if no response was received.
    pub error: Option<String>,
    /// The first 1 KiB of the response body. Invalid UTF-8 is replaced with U+FFFD.
    pub response_body: Option<String>,
}

impl Attempt {
    /// Whether the receiver responded with a 2xx status.
    pub fn succeeded(&self) -> bool {
        matches!(self.status_code, Some(200..300))
    }
}
