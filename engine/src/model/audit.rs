//! Audit entries: the engine's reports to its host about management calls.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DeliveryId, EndpointId, EventId, OrgId};

/// A management call that took effect, for the host's audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Identical in each delivery of this entry, so that the host can deduplicate.
    pub id: EventId,
    /// The time of the call.
    pub at: Timestamp,
    /// The organisation.
    pub org_id: OrgId,
    /// The caller, if the host named one with [`acting_as`](crate::Org::acting_as).
    pub actor: Option<String>,
    /// The endpoint, unless the call was about the whole organisation.
    pub endpoint_id: Option<EndpointId>,
    /// The call.
    pub call: ManagementCall,
}

/// A call that is audited. Each is named after its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the methods document them")]
pub enum ManagementCall {
    CreateEndpoint,
    UpdateEndpoint,
    DeleteEndpoint,
    TestEndpoint,
    PauseEndpoint,
    ResumeEndpoint,
    RotateSecret,
    RevokePreviousSecret,
    Redeliver { delivery_id: DeliveryId },
    SkipDelivery { delivery_id: DeliveryId },
    Replay,
    RetryNow,
    Rekey,
    Erase,
}
