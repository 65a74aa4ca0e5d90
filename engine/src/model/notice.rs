//! Notices: the engine's reports to its host about endpoints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DeliveryId, EndpointId, EventId, OrgId, StopReason};

/// A change in an endpoint's health, for the host to forward to the organisation's administrators.
///
/// A notice is stored with the change that it reports, and delivered to the host at least once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// Identical in each delivery of this notice, so that the host can deduplicate.
    pub id: EventId,
    /// The time of the change.
    pub at: Timestamp,
    /// The endpoint's organisation.
    pub org_id: OrgId,
    /// The endpoint.
    pub endpoint_id: EndpointId,
    /// The origin of the endpoint's URL at the time. The path and the query are omitted, because they may contain tokens.
    pub url: String,
    /// The kind of change.
    pub kind: NoticeKind,
}

/// The change that a [`Notice`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// Several consecutive attempts have failed.
    Failing {
        /// The number of consecutive failures.
        failures: u32,
    },
    /// A delivery's last attempt failed.
    Exhausted {
        /// The delivery.
        delivery_id: DeliveryId,
        /// Its event.
        event_id: EventId,
    },
    /// An attempt succeeded after the endpoint was reported as failing or stopped.
    Recovered,
    /// The engine paused or disabled the endpoint.
    Stopped {
        /// The reason.
        reason: StopReason,
    },
}
