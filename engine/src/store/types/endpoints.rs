//! Endpoints, and the arguments of management writes.

use bytes::Bytes;
use derive_new::new;

use super::Receipt;
use crate::model::{EndpointId, Lane, LaneAction, LaneId};

/// All endpoints of one organisation.
#[derive(Clone, Debug, Default, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct EndpointSet {
    /// Increases by one with each write. The first write sets it to the version floor plus one, so a cached set of an
    /// erased organisation never matches a new one.
    pub version: u64,
    /// Whether the organisation is being erased. The engine then neither writes to it nor shows its remaining data.
    pub is_erasing: bool,
    /// The endpoints, in any order.
    pub endpoints: Vec<EndpointRow>,
}

/// A stored endpoint.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct EndpointRow {
    pub id: EndpointId,
    /// Its encoded fields and sealed secrets.
    pub config: Bytes,
    /// Its lane, which holds its status.
    pub lane: Lane,
}

/// A change to an organisation's endpoint set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct EndpointWrite {
    pub id: LaneId,
    /// The version of the set that the engine validated the change against. Any other version is a conflict, so the
    /// engine's limits hold under concurrent calls.
    pub expected_version: u64,
    pub change: EndpointChange,
    pub receipt: Receipt,
}

/// A change to one endpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndpointChange {
    /// Adds the endpoint, under an id that has never been used.
    Create {
        config: Bytes,
        /// Its empty lane.
        lane: Lane,
    },
    /// Replaces its configuration, and increments its lane's epoch.
    Update {
        config: Bytes,
        /// The argument for [`Lane::increment_epoch`].
        ignores_attempts_in_flight: bool,
    },
    /// Deletes the endpoint and its lane.
    Delete,
}

/// An action on a lane. It needs no lease and doesn't change the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Control {
    pub lane: LaneId,
    pub action: LaneAction,
    pub receipt: Receipt,
}

/// Events to queue on a lane again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Requeue {
    pub lane: LaneId,
    /// Distinct feed positions, in the order in which to queue them. Pruned events are omitted.
    pub event_positions: Vec<u64>,
    /// The write's receipt, which also stores the new lane positions.
    pub receipt: Receipt,
}
