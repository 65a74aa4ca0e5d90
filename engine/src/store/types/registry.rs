//! The registry: a small key-value table with the nodes' heartbeats and the store-wide settings.

use std::time::Duration;

use bytes::Bytes;
use derive_new::new;

/// A write to the registry.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct RegistryChange {
    /// Printable ASCII, at most 256 bytes.
    pub key: String,
    /// The new value, or `None` to delete the entry.
    pub value: Option<Bytes>,
}

/// An entry of the registry.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct RegistryEntry {
    pub key: String,
    pub value: Bytes,
    /// The time since the entry was last written, by the store's clock.
    pub age: Duration,
}

/// The registry's entries and the store-wide counters.
#[derive(Clone, Debug, Default, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct Registry {
    /// All entries, in the byte order of their keys.
    pub entries: Vec<RegistryEntry>,
    /// The [`Fence::rewind_count`](super::Fence::rewind_count) of the last applied fence, or 0.
    pub rewind_count: u64,
    /// The feed position after which a new organisation's feed starts. It is at least the last position of every
    /// erased organisation, so a cursor from before an erasure skips no later event.
    pub position_floor: u64,
}
